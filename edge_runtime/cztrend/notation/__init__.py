"""Numbers, time stamps and zones as people and recorders write them. Logs and live sources share these rules."""
