"""Incidents as mail, chat messages and webhooks, through Apprise."""

from collections.abc import Sequence

from epitope.errors import EpitopeError
from epitope.incidents.model import Incident
from epitope.incidents.terms import Severity
from epitope.wording import counted, moment, printable

# Services differ in what they take for markup, a mention or a link, so those signs become their full-width forms.
INERT = {ord(sign): ord(sign) + 0xFEE0 for sign in "<>[]@*`~|&"}


def inert(text: str) -> str:
    return printable(text).translate(INERT).replace("://", "\N{FULLWIDTH COLON}//")


class Notifier:
    def __init__(self, urls: Sequence[str]) -> None:
        import apprise

        self._services = apprise.Apprise()
        for number, url in enumerate(urls, 1):
            if not self._services.add(url):  # the URL may hold a password, so it is not shown
                raise EpitopeError(f"notify.urls: number {number} is not a URL that Apprise knows")

    def send(self, sensor: str, incidents: Sequence[Incident], more: int = 0) -> None:
        """One message. The first incident is its subject, and `more` were left out for the rate limit."""
        first, *others = incidents
        lines = [first.explanation, f"Incident {first.id}, first seen {moment(first.first_seen)} by {sensor}."]
        lines += [f"Also {each.severity}: {each.title} ({each.id})" for each in others]
        lines += [f"And {counted(more, 'more incident')}, which the console lists."] * bool(more)
        is_sent = self._services.notify(
            title=inert(f"Epitope, {first.severity}: {first.title}"),
            body="\n".join(map(inert, lines)),
            notify_type="failure" if first.severity.rank >= Severity.HIGH.rank else "warning",
            body_format="text",
        )
        if not is_sent:
            raise EpitopeError("a notification could not be delivered to every one of notify.urls")
