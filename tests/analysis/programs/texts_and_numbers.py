import math
import os
import sys

from probe import allows, known, unknown


def names_are_built_from_constants():
    n, name = 3, "conv"
    known(f"{name}{n}", f"{name}_{n:02d}", f"{name!r}", f"{{{n}}}", f"{n:>{n}}", "a" "b" f"{n}", f"{name!s:>5}")
    known("layer%d" % n, "%s_%s" % (name, n), "{}{:02d}".format(name, n), "{key}".format(key=name), name + str(n))
    known(format(n, "03d"), repr(name), str(), str(2048), f"{4096}", "_".join([name, "a"]), name * 2)


def some_text_is_left_unknown():
    n = 3
    allows(f"{n=}", f"a\tb{n}", f"{unknown(n)}", f"{n:5000}", "{0.real}".format(n), "{}".format([n]), "%*d" % (n, n))
    allows(unknown("a") + "b", str(unknown(1)).split(), str(unknown(1)).rfind("1"), str(unknown(1)).isdigit())
    allows(str(str(unknown(1))), "ab" * 5000, "abc"[unknown(0)])


def string_methods_are_folded(flag):
    known("a.b".split("."), "A".lower(), "ab".startswith(("x", "a")), "a.b".rpartition("."), "a b".split(maxsplit=1))
    known("abc"[1:], "abc"[-1], "b" in "abc", "a" < "b", "a.b".replace(".", "_"))
    allows(("a" if flag else "b").upper(), str("a" if flag else 1), "a".translate(str.maketrans("a", "b")))


def numbers_are_folded():
    known(7 // 2, 7 % 2, 2**5, -3, ~1, 1 << 3, 1 / 2, 6 & 3, divmod(7, 2), abs(-2000), round(2.5), int("4"), float(1))
    known(math.sqrt(4096), math.ceil(2.5), math.pi, int(2.9), bool(2), pow(2, 3), 0x10, 1e3, 2j, True + True)


def unknown_numbers_keep_their_kind(flag):
    whole, either = int(unknown(2)), 1 if flag else 2.5
    allows(whole + 1, whole / 2, whole * 0.5, whole > 1, -whole, either * 2, flag + flag, flag & flag, abs(whole))
    allows(2**100, float(unknown(1)), round(unknown(2.5), 1), math.floor(unknown(2.5)), math.isnan(unknown(1.0)))
    maybe = -1 if flag else None
    if flag:
        allows(-maybe, abs(maybe), int(maybe), 1 + maybe)
    known(whole == "a", whole is None)


def settings_of_the_machine_are_unknown():
    allows(sys.platform == unknown(sys.platform), os.sep == "/", os.sep != "/", isinstance(os.sep, str), bool(sys.flags.debug))
    allows(sys.version_info[:2] >= (3, 10), sys.flags.debug is None)
