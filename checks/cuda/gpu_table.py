"""The GPUs of each compile target, and the words that name them.

Patterns use only the syntax that Python and JavaScript share, since an exported dashboard reads names too.
"""

# Applied in order to a name in lower case, so that `8xRTX4090Ti` becomes `rtx 4090 ti`.
NAME_REWRITES = (
    (r"[^a-z0-9]+", " "),
    (r"\b\d{1,2} ?x(?=[a-z ]|\d{4}\b)", " "),
    (r"\b(rtx|gtx|gt|rx|mx)(?=a?\d)", r"\1 "),
    (r"\b([abhlptv]|mi) (?=\d{1,3}[sx]?\b)", r"\1"),
    (r"(\d)(ti|super|xtx?|gre|nvl|sxm\d?|pcie|x\d)\b", r"\1 \2"),
    (r" +", " "),
    (r"^ | $", ""),
)

# Names that hold a known one and mean something else: Apple's M4 is no Tesla M4, nor a GeForce 7900 a Radeon.
OTHER_HARDWARE = r"(apple|macbook|intel|arc|geforce( go| fx)? [5-7]\d00|quadro(4| fx))( \w+)*"

# Target, family, names to show with the most used first, and a pattern for the other words that name such a GPU.
TABLE = (
    (
        "sm_30", "Kepler", "Tesla K10, GTX 680",
        r"k10|gtx (6[4-9]0|7[67]0)m?x?|gtx (780|8[78]0)m|gt (6[45]0|7[45][05])m?"
        r"|k([1-5][01]00m|[2-5]000d?|4200|[46][02]0)|k520|k340|grid k[12]",
    ),
    (
        "sm_35", "Kepler", "Tesla K40, Tesla K20, GTX 780",
        r"k[24]0(xm|[cdmstx]|st)?|gtx titan( black| z)?|k6000|k5200|gt 7[1-3]0|920m",
    ),
    ("sm_37", "Kepler", "Tesla K80", r"k80"),
    (
        "sm_50", "Maxwell", "GTX 750, Quadro K2200",
        r"k620m?|quadro k620|k1200|k2200m?|m10|gtx 745|gtx (8[56]0|9[56]0)m|[89][34][05]mx?|920mx|mx 1[13]0|750 ti"
        r"|m(500|600|1000|2000)m|m(520|620|1200)",
    ),
    (
        "sm_52", "Maxwell", "Tesla M60, GTX 980, GTX 970, Tesla M40",
        r"m[46]0|tesla m[46]|m[2-6]000|m[3-5]000m|m2200|m5500|gtx 9[5-8][05]m?|9[78]0|gtx titan x",
    ),
    ("sm_53", "Maxwell", "Jetson Nano", r"nano|tx1|tegra x1"),
    ("sm_60", "Pascal", "Tesla P100", r"g?p100[acx]?"),
    (
        "sm_61", "Pascal", "GTX 10 series, Tesla P4, Tesla P40",
        r"p40?|p6|p[1-6][02]00|p[456][02]0|(gtx? )?10[13-8]0|titan xp?|mx (150|2[35]0|3[35]0)|p10[246] \d{3}",
    ),
    ("sm_62", "Pascal", "Jetson TX2", r"tx2"),
    ("sm_70", "Volta", "V100, Titan V", r"g?v100(s|dx?|x)?"),
    ("sm_72", "Volta", "Jetson Xavier", r"xavier"),
    (
        "sm_75", "Turing", "T4, RTX 20 series, GTX 16 series",
        r"t4g|t(400|[56]00|550|1000|1200|2000)|(gtx )?16[3-6]0|(rtx )?20[678]0s?|titan rtx|quadro rtx \d000"
        r"|rtx [68]000p?|mx [45]50|cmp [345]0hx",
    ),
    ("sm_80", "Ampere", "A100, A30", r"a800|a100[a-dx]|a30x|cmp 170hx"),
    (
        "sm_86", "Ampere", "RTX 30 series, A10, A40, RTX A6000",
        r"a10[gm]|a16|a2|a[1-6][05]00h?|rtx a[45]00|(rtx )?(30[5-9]|205)0|mx 570|cmp [79]0hx",
    ),
    ("sm_87", "Ampere", "Jetson Orin", r"orin( nano)?"),
    ("sm_89", "Ada", "RTX 40 series, L4, L40", r"l40[sg]|l20?|(rtx )?40[5-9]0[ds]?|(rtx \d{3,4}e?( sff)? )?ada"),
    ("sm_90", "Hopper", "H100, H200, GH200", r"h800|h20|h100(l|xm)"),
    ("sm_100", "Blackwell", "B200, GB200", r"b100"),
    ("sm_103", "Blackwell", "B300, GB300", r"gb300"),
    ("sm_107", "Rubin", "Rubin", r"v?r200"),
    ("sm_110", "Blackwell", "Jetson Thor", r"thor"),
    ("sm_120", "Blackwell", "RTX 50 series, RTX PRO 6000", r"(rtx )?50[5-9]0d?|rtx pro \d{3,4}d?|rtx 6000d"),
    ("sm_121", "Blackwell", "DGX Spark, GB10", r"spark"),
    ("gfx803", "GCN 4", "Radeon RX 580", r"rx [45][78]0|mi[68]"),
    ("gfx900", "Vega", "Instinct MI25, Radeon RX Vega", r"mi25|vega (56|64)"),
    ("gfx906", "Vega", "Instinct MI50, Instinct MI60, Radeon VII", r"mi[56]0|radeon pro vii"),
    ("gfx908", "CDNA", "Instinct MI100", r"mi100"),
    ("gfx90a", "CDNA 2", "Instinct MI250, Instinct MI210", r"mi2[015]0x?"),
    ("gfx942", "CDNA 3", "Instinct MI300X, Instinct MI300A, Instinct MI325X", r"mi3(00|08|25)[ax]?"),
    ("gfx950", "CDNA 4", "Instinct MI355X, Instinct MI350X", r"mi35[05]x?"),
    ("gfx1010", "RDNA", "Radeon RX 5700", r"rx 5[67]00|5[67]00 xt"),
    ("gfx1030", "RDNA 2", "Radeon RX 6800, Radeon RX 6900, Radeon PRO W6800", r"(rx )?6(80|90|95)0|w6800|v620"),
    ("gfx1031", "RDNA 2", "Radeon RX 6700", r"rx 67[05]0|67[05]0 xt"),
    ("gfx1032", "RDNA 2", "Radeon RX 6600", r"rx 66[05]0|66[05]0 xt|w6600"),
    ("gfx1100", "RDNA 3", "Radeon RX 7900, Radeon PRO W7900", r"(rx )?7900|w7[89]00"),
    ("gfx1101", "RDNA 3", "Radeon RX 7800, Radeon RX 7700", r"(rx )?7[78]00|w7700|v710"),
    ("gfx1102", "RDNA 3", "Radeon RX 7600", r"rx 7600|7600 xt"),
    ("gfx1103", "RDNA 3", "Radeon 780M", r"7[68]0m"),
    ("gfx1150", "RDNA 3.5", "Radeon 890M", r"8[89]0m|strix point"),
    ("gfx1151", "RDNA 3.5", "Radeon 8060S", r"80[56]0s|strix halo|ryzen ai max"),
    ("gfx1200", "RDNA 4", "Radeon RX 9060", r"(rx )?9060"),
    ("gfx1201", "RDNA 4", "Radeon RX 9070, Radeon AI PRO R9700", r"(rx )?9070|r9700"),
)  # fmt: skip

# Targets by how many people train or serve on them, the most first: our own estimate, which only orders wording.
MOST_USED = (
    "sm_80", "sm_90", "sm_75", "sm_70", "sm_89", "sm_86", "sm_120", "sm_100", "sm_61", "sm_60", "sm_103", "sm_37",
    "gfx942", "gfx90a", "gfx1100", "gfx950", "gfx1201", "gfx1030", "sm_121", "sm_87", "sm_52", "sm_35", "sm_50",
)  # fmt: skip
