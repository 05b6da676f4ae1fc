"""What a node concludes about one of its own streams."""

from collections import namedtuple

# Other streams are named by table key, `slot << 4 | channel`, or -1 for none. Labels are b"" for none.
Verdict = namedtuple(
    "Verdict",
    (
        "label",
        "reason",  # one of the constants in `infer`
        "confidence",  # 0 to 100
        "core",
        "cluster",  # its cluster's first stream
        "kin",  # the nearest labelled stream
        "kin_distance",
        "rival",  # the nearest with another label
        "rival_distance",
        "doubt",  # for a given label that looks wrong, the one that the stream resembles
    ),
)
