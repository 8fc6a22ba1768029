"""check and rehearse, and the broker's security."""

import itertools
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import msgspec
import pytest

from cztrend.commissioning.watch import follow
from cztrend.config.schema import load_config
from cztrend.core.result import Result
from cztrend.model.trends import Status
from cztrend.times import now_ms
from cztrend_training.simulator.servers import HOST, free_port
from support.certificates import certify
from support.commands import invoke, refuse, succeed
from support.models import rewrite_card
from support.plant import HISTORY, MQTT_SOURCE, SENSORS, STATUS, TREND, Peer, listens, require, wait_for


@pytest.fixture(autouse=True)
def short_wait_for_others(monkeypatch):
    monkeypatch.setattr("cztrend.commissioning.destination.LISTEN_S", 0)


def check(plant, edit=lambda reading: reading):
    """Run `check` while a gateway publishes. Gives its exit code and what it printed."""
    done = threading.Event()

    def gateway():
        while not done.wait(0.03):
            plant.peer.publish(SENSORS, edit(plant.reading(0) | {"time": now_ms()}))

    threading.Thread(target=gateway).start()
    try:
        result = invoke("check", plant.config, "--wait", "1s")
    finally:
        done.set()
    return result.exit_code, result.output


def test_all_is_well_and_no_live_topic_is_written(plant):
    plant.configure()
    code, printed = check(plant)
    assert code == 0 and "heater_temperature" in printed and "trained on" in printed
    assert not plant.peer.messages
    assert not (plant.folder / "state").exists()


def test_each_problem_is_named(plant, model_file, monkeypatch):
    monkeypatch.setattr("cztrend.commissioning.destination.LISTEN_S", 1)
    rewrite_card(model_file, plant.model_file, lambda card: card.update(furnaces=["cz07", "cz08"]))
    plant.configure(top="")
    plant.run()
    plant.config.write_text(plant.config.read_text().replace('"state"', '"another"'))

    def spoil(reading):
        del reading["melt_level"]
        return reading | {"heater_temperature": reading["heater_temperature"] - 273.15, "time": now_ms() + 7_200_200}

    code, printed = check(plant, spoil)
    assert code == 1
    for finding in (
        "°C for K: try offset = 273.15",
        "is missing",
        "ahead of this PC's",
        "a second publisher",
        "not among",
    ):
        assert finding in printed


def test_each_denied_topic_is_named(plant):
    (acl := plant.folder / "acl").write_text("topic readwrite plant/#\ntopic readwrite cztrend/cz01/status\n")
    plant.start_broker(f"acl_file {acl}")
    plant.configure()
    code, printed = check(plant)
    assert code == 1 and f"no permission to publish on {TREND}, {HISTORY} (Not authorized)" in printed
    plant.configure(mqtt='protocol = "3.1.1"')
    code, printed = check(plant)
    assert code == 0 and "1 could not be checked" in printed and "All is well" not in printed


def test_a_primary_host_that_is_not_there_is_named(plant):
    plant.start_broker().publish("spBv1.0/STATE/scada", {"online": True, "timestamp": 1}, retain=True)
    node = '[sparkplug]\ngroup = "plant"\nnode = "cz01"\nprimary_host = '
    plant.configure(MQTT_SOURCE + node + '"scadda"')
    code, printed = check(plant)
    assert code == 1 and "scadda has sent no STATE" in printed and "the broker knows scada" in printed
    plant.configure(MQTT_SOURCE + node + '"scada"')
    assert check(plant)[0] == 0


def test_the_senders_are_listed_and_two_for_one_input_are_a_problem(plant):
    devices = itertools.cycle(["cz01"] * 4 + ["cz02"])
    plant.configure()
    code, printed = check(plant, lambda reading: reading | {"device": next(devices)})
    assert code == 1 and "comes from two senders" in printed
    plant.configure(MQTT_SOURCE + 'only = { device = "cz01" }')
    code, printed = check(plant, lambda reading: reading | {"device": next(devices)})
    assert code == 0 and "senders that were heard: device = cz01, cz02" in printed


def test_a_broker_that_goes_by_client_id(plant):
    (acl := plant.folder / "acl").write_text("topic read #\ntopic write plant/#\npattern write cztrend/%c/#\n")
    plant.start_broker(f"acl_file {acl}")
    plant.configure(mqtt='client_id = "cz01"')
    assert "All is well" in check(plant)[1]
    plant.run()
    plant.play(0, 3)
    assert invoke("check", plant.config, "--wait", "1ms").exit_code == 1  # no readings come
    assert plant.peer.wait(STATUS, published=3)["connects"] == 1
    plant.runtime.stop()
    plant.feed(3, 6)
    assert "Sent 3 results" in succeed("replay", plant.config, "--since", "1h").output
    invoke("check", plant.config, "--wait", "200ms")
    plant.run()
    plant.peer.wait(HISTORY, seq=6)  # the readings that waited in the session are still there


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return [certify(folder, name) for name in ("broker", "client", "stranger")]


@pytest.fixture
def secured(plant, certificates):
    """The port of a listener that wants TLS, a client certificate and a password."""
    folder, port = plant.folder, free_port()
    server, client, _stranger = certificates
    shutil.copytree(server[0].parent, folder, dirs_exist_ok=True)
    subprocess.run([require("mosquitto_passwd"), "-b", "-c", folder / "users", "cz01", "s3cret-word"], check=True)
    (folder / "password").write_text("s3cret-word\n")
    tls = f"certfile {server[0]}\nkeyfile {server[1]}\ncafile {client[0]}\nrequire_certificate true"
    plant.start_broker(f"password_file {folder / 'users'}\nlistener {port} {HOST}\n{tls}")
    wait_for(lambda: listens(port))
    return port


TRUST = 'ca_file = "broker.pem"\n'
IDENTITY = 'cert_file = "client.pem"\nkey_file = "client.key.pem"\nusername = "cz01"\n'


def test_tls_with_a_client_certificate_and_a_credential(plant, secured):
    plant.configure(port=secured, mqtt=TRUST + IDENTITY + 'password_credential = "password"')
    runtime = plant.run(env={"CREDENTIALS_DIRECTORY": str(plant.folder)})
    assert plant.play(0, 3)["seq"] == 3
    runtime.stop()
    assert "s3cret" not in runtime.output + str([message.payload for message in plant.peer.messages])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('ca_file = "stranger.pem"\n' + IDENTITY, "certificate was not accepted"),
        ("tls = true", "certificate was not accepted"),
        (TRUST, "client certificate"),
        (TRUST + IDENTITY + 'password_file = "broker.conf"', "check the user name, password"),
        (TRUST + IDENTITY + 'password_file = "absent"', "cannot read the password file"),
        (TRUST + IDENTITY.replace("client.key", "stranger.key"), "cert_file and key_file"),
        ("", "mqtt.tls"),
    ],
)
def test_a_wrong_certificate_or_password_is_named(plant, secured, settings, message):
    plant.configure(port=secured, mqtt=settings)
    result = invoke("check", plant.config)
    assert result.exit_code == 1 and message in result.output


def test_rehearse_steps_through_everything_and_clears_up(plant):
    plant.configure(MQTT_SOURCE + '[sparkplug]\ngroup = "plant"\nnode = "cz01"\n')
    succeed("rehearse", plant.config, "--pause", "50ms")
    wait_for(lambda: any(not message.payload for message in plant.peer.messages))
    shown = plant.peer.on("cztrend/cz01-test/trend")
    assert {r["trend"] for r in shown} == {r["next_trend"] for r in shown} == set(range(8))
    assert {r["status"] for r in shown} == {status.name for status in Status}
    assert {r["alert"] for r in shown} == {"rising", "falling", "none", "unknown"}
    assert all("cz01-test" in message.topic for message in plant.peer.messages)
    assert any("NDATA" in message.topic for message in plant.peer.messages)
    late = plant.keep(Peer(plant.broker.port))
    late.publish("cztrend/marker", {"after": "whatever was retained"})
    late.wait("cztrend/marker")
    assert len(late.messages) == 1
    assert "real furnace" in refuse("rehearse", plant.config, "--furnace", "cz01")
    assert "goes into MQTT topics" in refuse("rehearse", plant.config, "--furnace", "cz01/trend")


def test_watch_outlasts_a_result_that_is_not_text(plant):
    plant.configure()
    result = Result.blank(Status.check_function, "history is filling", time_ms=0, lasts_ms=0, model="m", deadband=0)
    payload, views = msgspec.json.encode(result), follow(load_config(plant.config))
    for sent, words in ((payload, "history is filling"), (payload.replace(b"fill", b"\xff"), "nothing is published")):
        plant.peer.publish(TREND, sent, retain=True).wait_for_publish()
        assert any(words in lines["Status"] for lines, _colour in itertools.islice(views, 2))


def test_watch_shows_a_trend_only_while_the_heartbeat_names_it(plant):
    plant.configure()
    result = Result.blank(Status.normal, "", time_ms=0, lasts_ms=0, model="m", deadband=0)
    result.seq = 7
    result.set_trend(4, [0, 0, 0, 1, 0, 0, 0], 0.0)
    plant.peer.publish(TREND, msgspec.json.encode(result), retain=True).wait_for_publish()
    statuses = (lines["Status"] for lines, _colour in follow(load_config(plant.config)))
    assert any("Waiting for" in status for status in itertools.islice(statuses, 2))
    plant.peer.publish(STATUS, {"online": True, "seq": 7})
    assert next(statuses) == "Working normally"
    for _ in range(2):  # the broker has refused the next result
        plant.peer.publish(STATUS, {"online": True, "seq": 8})
    assert next(statuses) == "No trend: the runtime answers, but its newest result has not arrived"


def test_the_sample_broker_serves_each_user_and_keeps_furnaces_apart(plant, certificates):
    folder, port, samples = plant.folder, free_port(), Path(__file__).parents[3] / "systemd"
    shutil.copytree(certificates[0][0].parent, folder, dirs_exist_ok=True)
    shutil.copy(samples / "mosquitto.acl", folder)
    settings = re.sub("/(etc|var/lib)/mosquitto", str(folder), (samples / "mosquitto.conf").read_text())
    settings = settings.replace("listener 8883", f"listener {port} {HOST}") + "user root\n" * (os.geteuid() == 0)
    (folder / "mosquitto.conf").write_text(settings)
    (folder / "users").write_text("".join(f"{user}:word\n" for user in ("cz01", "cz02", "gateway", "scada", "fleet")))
    subprocess.run([require("mosquitto_passwd"), "-U", folder / "users"], check=True, capture_output=True)
    (folder / "password").write_text("word")
    plant.broker = plant.spawn(require("mosquitto"), "-c", folder / "mosquitto.conf")
    wait_for(lambda: listens(port))
    scada, gateway, fleet = (
        plant.keep(Peer(port, login=(user, "word", folder / "broker.pem"))) for user in ("scada", "gateway", "fleet")
    )
    scada.publish("spBv1.0/STATE/scada", {"online": True, "timestamp": 1}, retain=True).wait_for_publish()
    source = MQTT_SOURCE + '[sparkplug]\ngroup = "plant"\nnode = "cz01"\nprimary_host = "scada"\n'
    login = TRUST + 'password_file = "password"\nusername = '
    plant.peer = gateway
    plant.configure(source, port=port, mqtt=login + '"cz02"')
    printed = check(plant)[1]
    assert "no readings came" in printed and f"no permission to publish on {TREND}" in printed
    plant.configure(source, port=port, mqtt=login + '"cz01"')
    assert "All is well" in check(plant)[1]
    succeed("rehearse", plant.config, "--pause", "1ms")
    plant.start()
    stream = fleet.wait(STATUS)["stream"]
    plant.feed(0, 3)
    scada.wait(STATUS, published=3, births=1, publish_error="")
    for peer, topic in ((scada, "history"), (fleet, "fleet")):
        peer.publish("cztrend/cz01/resend", {"stream": stream, "from": 2, "to": 2, "topic": topic})
        peer.wait(f"cztrend/cz01/{topic}", seq=2)
    assert any("NDATA/cz01" in message.topic for message in scada.messages) and not fleet.on(HISTORY)
