import queue

import pytest

import servers
from motekin import mqtt
from motekin.errors import InputError
from servers import wait_until

mosquitto = servers.mosquitto


def listener(url, on_message=None, **options):
    heard = queue.Queue()
    broker = url if isinstance(url, mqtt.Broker) else mqtt.Broker.from_url(url)
    on_message = on_message or (lambda message: heard.put(message.payload))
    return mqtt.Connection(broker, mqtt.new_id(), ["motekin/#"], on_message, max_retry_s=0.2, **options), heard


def test_subscriptions_return_after_the_broker_restarts(mosquitto):
    """Field failure 12."""
    connection, heard = listener(mosquitto.url)
    with connection:
        assert connection.wait_connected(10)
        mosquitto.kill()
        wait_until(lambda: not connection.connected)
        assert connection.publish("motekin/a", b"lost") is None
        mosquitto.start()
        assert connection.wait_connected(10)
        receipt = connection.publish("motekin/a", b"again")
        assert heard.get(timeout=10) == b"again"
        wait_until(receipt.is_published)


def test_a_failing_callback_stops_nothing_and_a_dead_thread_is_replaced(mosquitto):
    """Field failure 13."""
    heard = queue.Queue()

    def on_message(message):
        if message.payload == b"raise":
            raise KeyError
        if message.payload == b"die":
            raise SystemExit
        heard.put(message.payload)

    connection, _ = listener(mosquitto.url, on_message, on_connect=lambda: connection.publish("motekin/a", b"queued"))
    with connection:
        assert heard.get(timeout=10) == b"queued"
        connection.publish("motekin/a", b"raise")
        connection.publish("motekin/a", b"after")
        assert heard.get(timeout=10) == b"after"
        assert (connection.callback_errors, connection.connections) == (1, 1)
        connection.publish("motekin/a", b"die")
        assert heard.get(timeout=10) == b"queued"
        assert connection.connections == 2


def test_stopping_publishes_the_will(mosquitto):
    watcher, heard = listener(mosquitto.url)
    with watcher:
        assert watcher.wait_connected(10)
        with listener(mosquitto.url, will=mqtt.last_will("north"))[0] as gateway:
            assert gateway.wait_connected(10)
        assert heard.get(timeout=10) == b'{"online":false}'


def test_tls_and_credentials(mosquitto):
    mosquitto.restart(users={"north": "p@ss/word"}, tls=True)
    url = mosquitto.url.replace("//", "//north:p%40ss%2Fword@")
    with listener(mqtt.Broker.from_url(url, mosquitto.ca_file))[0] as good:
        assert good.wait_connected(10)
    with listener(mqtt.Broker.from_url(url, mosquitto.ca_file, password="wrong"))[0] as wrong:
        assert "Not authorized" in wait_until(lambda: wrong.error)
    with listener(url)[0] as untrusted:
        assert "certificate" in wait_until(lambda: untrusted.error)


@pytest.mark.parametrize("url", ["", "host:1883", "http://a:secret@host:80", "mqtt://a:secret/x@host", "mqtt://h:x"])
def test_a_bad_url_is_refused_without_showing_its_password(url):
    with pytest.raises(InputError, match="mqtt://HOST") as caught:
        mqtt.Broker.from_url(url)
    assert "secret" not in str(caught.value)
