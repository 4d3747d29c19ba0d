"""Labels as family names."""

import re
import unicodedata

import polars as pl

NORMAL, ATTACK = "normal", "attack"
_SPELLINGS = {
    NORMAL: "benign 0 0.0 false legitimate background",
    ATTACK: "1 1.0 true malicious anomaly",
    "backdoor": "backdoors",
    "infiltration": "infilteration",
}
KDD_FAMILIES = {
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy warezclient "
    "warezmaster worm xlock xsnoop",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}


def _family(label: str, groups: dict[str, str]) -> str | None:
    label = unicodedata.normalize("NFKC", label)
    # CIC-IDS2017 has a dash in an encoding of its own, and KDD'99 a full stop after each label.
    name = " ".join(re.sub(r"\s*[\ufffd\u2013\x96]+\s*|\s+-\s*", " - ", label.lower()).split()).rstrip(".")
    if name.endswith(" - attempted"):  # no attack was delivered, so the corrected CIC sets' authors count it benign
        return NORMAL
    if flow := re.match(r"flow=.*?(botnet|normal|background)", name):  # Stratosphere's Argus files
        name = flow[1]
    return next((family for family, names in (_SPELLINGS | groups).items() if name in names.split()), name or None)


def families(labels: pl.Series, groups: dict[str, str]) -> pl.Series:
    labels = labels.cast(pl.String)
    names = {label: _family(label, groups) for label in labels.drop_nulls().unique()}
    return labels.replace_strict(names, default=None, return_dtype=pl.String)
