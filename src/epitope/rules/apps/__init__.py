"""Protocol buffers, cut from a flow's chunks as Suricata's documentation describes them. One protocol a file.

The flow table's parsers keep a few fields of every flow, at speed. These keep every byte, and run only for rules.
HTTP, the busiest, is cut by the screen.
"""

from collections.abc import Callable

from epitope.protocols.session import App
from epitope.rules.apps.dns import Dns
from epitope.rules.apps.parser import Parser, Tools
from epitope.rules.apps.smtp import Smtp
from epitope.rules.apps.ssh import Ssh
from epitope.rules.apps.tls import Tls

PARSERS: dict[int, Callable[[Tools], Parser]] = {
    App.DNS: Dns,
    App.TLS: Tls,
    App.SSH: Ssh,
    App.SMTP: Smtp,
}
