"""The least that any Python runtime pays: import numpy and onnxruntime, and parse the readings from paho."""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy  # noqa: F401
import onnxruntime  # noqa: F401
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
client.on_connect = lambda *_: client.subscribe(sys.argv[2], qos=1)
client.on_subscribe = lambda *_: client.publish("bare/status", b"ready")
client.on_message = lambda _client, _data, message: json.loads(message.payload)
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
