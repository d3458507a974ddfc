from contractbus._transport.base import Transport
from contractbus._transport.gateway import GatewayTransport
from contractbus._transport.nats import NatsTransport
from contractbus._transport.options import Options


async def open_transport(options: Options) -> Transport:
    """Raises a UsageError or a ConnectError."""
    is_gateway = any(url.lower().startswith(("http:", "https:")) for url in options.urls)
    transport = GatewayTransport(options) if is_gateway else NatsTransport(options)
    try:
        await transport.open()
    except BaseException:
        await transport.close()
        raise
    return transport
