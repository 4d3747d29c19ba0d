"""Many passwords tried on a few accounts, or a few sprayed over many accounts or hosts."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import counted, listed

col = pl.col
CLIENT = ["src_ip", "service"]
SERVICES = {
    "ssh": "SSH",
    "ftp": "FTP",
    "smtp": "SMTP",
    "telnet": "Telnet",
    "http_form": "web form",
    "http_basic": "HTTP basic",
}

LOGINS = Tally(
    "login",
    seconds=1800,
    by=CLIENT,
    each=["dest_ip", "proto", "dest_port", "user", "secret_tag", "result", "flow_id"],
    sums=["attempts"],
)


def _different(result: str) -> pl.Expr:
    """A stale password, retried for ever, is one guess. SSH hides passwords, so there every attempt counts."""
    wanted = col("result") == result
    distinct = (col("secret_tag") ^ col("dest_ip").hash().reinterpret(signed=True)).filter(wanted).n_unique()
    return pl.when(col("service").first() == "ssh").then(col("attempts").filter(wanted).sum()).otherwise(distinct)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    least = context.thresholds.guesses
    logins = with_episodes(having(counts, CLIENT, col("attempts").sum() >= least), CLIENT, apart=2)
    refused = (_different("failure") >= least) & (_different("failure") > 2 * _different("success"))
    # Whatever the replies seem to say, nobody has this many passwords.
    passwords = col("secret_tag").n_unique()
    cycling = (passwords >= least) & (passwords >= 4 * col("user").n_unique()) & (col("user").null_count() == 0)
    unexplained = _different("unknown") >= 3 * least
    for attack in having(logins, ["episode"], refused | cycling | unexplained).partition_by("episode"):
        actor, targets, users = attack["src_ip"][0], busiest(attack, "dest_ip"), busiest(attack, "user")
        service, attempts = SERVICES[attack["service"][0]], total(attack, "attempts")
        failed = attack.filter(col("result") == "failure")
        accepted = attack.filter(
            col("result") == "success",
            col("last") > (failed["first"].sort()[len(failed) // 4] if len(failed) else attack["last"].max()),
        )
        succeeded = len(accepted) > 0 and accepted["secret_tag"].n_unique() <= attempts / 4
        spraying = max(len(users), len(targets)) >= max(5, attempts / 4)
        outcome = (
            "None seems to have succeeded"
            if total(failed, "attempts") >= 0.8 * attempts
            else "The replies do not show whether one succeeded"
        )
        if succeeded:
            account = f" as {listed(busiest(accepted, 'user'))}" if accepted["user"].count() else ""
            outcome = f"A login{account} on {listed(busiest(accepted, 'dest_ip'))} seems to have succeeded"
        accounts = f" for {counted(len(users), 'account')} ({listed(users)})" if users else ""
        yield Incident(
            Kind.PASSWORD_GUESSING,
            Severity.HIGH if succeeded else Severity.MEDIUM,
            f"{actor} {'sprayed' if spraying else 'guessed'} {service} passwords on {listed(targets, most=2)}",
            f"{actor} made {attempts:,} {service} login attempts{accounts} on {listed(targets)} in {lasting(attack)}. "
            f"{outcome}.",
            [actor],
            targets,
            traffic_of(attack),
            attack["flow_id"].n_unique(),
            ["T1110", "T1110.003" if spraying else "T1110.001"],
            evidence={
                "attempts": attempts,
                "refused": total(failed, "attempts"),
                "succeeded": "yes" if succeeded else "no",
            },
            focus=col("login_attempts") > 0,
        )


DETECTOR = Detector(LOGINS, judge, "password guessing")
