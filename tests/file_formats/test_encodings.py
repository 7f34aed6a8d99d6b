"""Text files are decoded from UTF-8, UTF-16 and Windows code pages."""

import pytest

from glie import GlieError
from glie.api.logs import read_log
from glie.io.tables import delimited
from glie.io.text import read_text
from glie.io.worlds.reader import read_world

HEADER = "state,action,next_state,probability,reward\n"


def encode_table(label, encoding):
    return f"{HEADER}{label},go,{label},1,0\n".encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("label", ["a", "←", "α", "café", "왼쪽", "😀"])
def test_unicode_is_decoded_without_a_note(write_file, label, encoding):
    path = write_file(encode_table(label, encoding))
    assert read_text(path) == (encode_table(label, "utf-8").decode(), [])
    assert read_world(path).state_labels == [label]


@pytest.mark.parametrize("text", ["", "S←G", "α", "S→\n↑G", "S~{.~}G", "S+AGE-G"])
def test_short_utf8_text_is_decoded(write_file, text):
    assert read_text(write_file(text)) == (text, [])


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("año", "cp1252"),
        ("blå", "cp1252"),
        ("żółć", "cp1250"),
        ("влево", "cp1251"),
        ("αριστερά", "cp1253"),
        ("左へ", "cp932"),
    ],
)
def test_code_page_is_decoded_and_noted(write_file, label, encoding):
    world = read_world(write_file(encode_table(label, encoding)))
    assert world.state_labels == [label]
    assert encoding in world.notes[0]


@pytest.mark.parametrize(("label", "encoding"), [("arrêt", "cp1252"), ("왼쪽", "cp949")])
def test_text_too_short_to_detect_is_noted_and_can_name_its_encoding(write_file, label, encoding):
    path = write_file(encode_table(label, encoding))
    assert "--set encoding=" in read_world(path).notes[0]
    assert read_world(path, encoding=encoding).state_labels == [label]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("log.csv", "s,a,r,done\n", "%s,go,1,true\n"),
        ("log.jsonl", "", '{"s":"%s","a":0,"r":1,"done":true}\n'),
    ],
    ids=["csv", "jsonl"],
)
def test_non_ascii_label_in_the_last_row_of_a_large_file(
    write_file, monkeypatch, name, header, row, encoding
):
    monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 1000)
    text = header + row % "A" * 50_000 + row % "café"
    assert read_log(write_file(text.encode(encoding), name)).state_labels == ["A", "café"]


def test_binary_file_is_refused(write_file):
    with pytest.raises(GlieError, match="not text in a known encoding"):
        read_world(write_file(bytes(range(256))))


def test_encoding_option_overrides_detection(write_file):
    path = write_file(encode_table("νέο", "cp1253"))
    assert read_world(path, encoding="cp1253").state_labels == ["νέο"]
    world_file = write_file('map = "S.G"\nname = "νέο"'.encode("cp1253"), "world.toml")
    assert read_world(world_file, encoding="cp1253").name == "νέο"
    for encoding in ("utf-8", "klingon", "zip"):
        with pytest.raises(GlieError, match=f'cannot be read as "{encoding}"'):
            read_world(path, encoding=encoding)
