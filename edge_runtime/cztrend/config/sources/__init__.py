"""The registry of source kinds. A kind is a class of settings, listed in `SourceSettings`."""

from typing import get_args

from cztrend.config.sources.common import TIME_TAG, CommonSettings
from cztrend.config.sources.csv import CsvSource
from cztrend.config.sources.modbus import ModbusSource
from cztrend.config.sources.mqtt import MqttSource
from cztrend.config.sources.opcua import OpcuaSource
from cztrend.config.sources.s7 import S7Source
from cztrend.config.sources.sparkplug import SparkplugSource

SourceSettings = MqttSource | SparkplugSource | OpcuaSource | ModbusSource | S7Source | CsvSource

KINDS: dict[str, type[CommonSettings]] = {settings.kind(): settings for settings in get_args(SourceSettings)}

__all__ = ["KINDS", "TIME_TAG", "CommonSettings", "CsvSource", "MqttSource", "SourceSettings", "SparkplugSource"]
