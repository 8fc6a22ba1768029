"""A simulated Czochralski puller, and the servers that play its runs as a plant would."""
