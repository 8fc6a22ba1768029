"""The settings of a source that polls an OPC UA server."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field

from cztrend.config.sections import Login, Text, is_loopback
from cztrend.config.sources.common import PlcSettings, Tag

_Index = Annotated[int, Meta(ge=0)]


class OpcuaTag(Tag, kw_only=True):
    """Where a tag lies on the server."""

    node: Annotated[Text, Meta(description="The node id, like nsu=urn:plant;s=Heater.T or ns=2;i=5.")]
    index: Annotated[_Index | list[_Index] | None, Meta(description="An array's element, from 0.")] = None


class OpcuaSource(PlcSettings, kw_only=True, tag="opcua"):
    """A server's address, the security of the channel, and who we are."""

    url: Annotated[str, Meta(pattern="^opc[.]tcp://[^/@]+(/|$)", description="Like opc.tcp://plc.example:4840.")]
    tags: Annotated[dict[str, OpcuaTag], Meta(description="Where each input lies.")] = field(default_factory=dict)
    security: Annotated[
        Literal["none", "sign", "encrypt"] | None, Meta(description="By default encrypt, but for a server on loopback.")
    ] = None
    policy: Annotated[
        Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"], Meta(description="The security policy.")
    ] = "Basic256Sha256"
    cert_file: Annotated[Path | None, Meta(description="The client's certificate, as PEM or DER.")] = None
    key_file: Annotated[Path | None, Meta(description="That certificate's key.")] = None
    server_cert_file: Annotated[Path | None, Meta(description="The one certificate that the server must hold.")] = None
    username: Annotated[Text | None, Meta(description="The user name.")] = None
    password_file: Annotated[Path | None, Meta(description="A file that holds the password.")] = None
    password_credential: Annotated[Text | None, Meta(description="A systemd credential that holds it.")] = None
    user_cert_file: Annotated[Path | None, Meta(description="A certificate to log in with.")] = None
    user_key_file: Annotated[Path | None, Meta(description="That certificate's key.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.login()
        if self.mode != "none" and not (self.cert_file and self.server_cert_file):
            raise ValueError(
                "a signed connection needs cert_file, key_file and server_cert_file; "
                'to connect in plain text, set security = "none"'
            )
        if bool(self.user_cert_file) != bool(self.user_key_file):
            raise ValueError("give user_cert_file and user_key_file together")

    def locate(self, name: str) -> object:
        return self.tags[name].node, self.tags[name].index

    def login(self) -> Login:
        """The keys that mean the same as a broker's."""
        return Login(**{key: getattr(self, key) for key in Login.__struct_fields__})

    @property
    def mode(self) -> str:
        """`security`, which by default is "encrypt" for all but a server on loopback with no certificates."""
        local = is_loopback(urlsplit(self.url).hostname or "")
        return self.security or ("none" if local and not (self.cert_file or self.server_cert_file) else "encrypt")
