import bz2

import pytest

from lowlm import Corpus, UserError
from lowlm.data.corpus.wikitext import prose

CASES = {
    "'''Kali''' iki [[banyu|banyune]] [[bening]]e.": "Kali iki banyune beninge.",
    "[[Barkas:a.jpg|jmpl|[[Kali]] lan [http://example.org kreteg]]]Kali bening.": "Kali bening.",
    "Kali [[Gambar:alias.PNG|20px]]bening.\n[[Golongan:Kali]]\n[[id:Sungai]]": "Kali bening.",
    "{{a|b={{c|\n{|\n|d\n|}\n}}}}\nKali bening.<!-- {{ -->": "Kali bening.",
    "Kali bening.\n{|\n|\n{|\n|a\n|}\nisi tabel.\n|}\nIwake akeh.": "Kali bening.\nIwake akeh.",
    'Kali<ref name="a/b" /> bening.<REF>[[a</REF> Iwake akeh.': "Kali bening. Iwake akeh.",
    "Dawane {{convert|3|to|5|km|mi}}, jembare {{formatnum:12}} m<sup>2</sup>.": "Dawane 3–5 km, jembare 12 m².",
    "Kali bening. Jembare {{wiyar}} hektar. Iwake akeh.": "Kali bening. Iwake akeh.",
    "Kali bening. Miturut Dr. Sri, {{cacah}} iwak mati.": "Kali bening.",
    "Kali bening. Rumuse\n:<math>a</math>\nkanthi a ambane. Iwake akeh.": "Kali bening.\nIwake akeh.",
    "Kali bening. Iwake:\n* wader\n* lele": "Kali bening.",
    "__NOTOC__\n== Irah ==\nKali&nbsp;bening &amp; [https://example.org resik].": "Kali bening & resik.",
    "Kali bening. Iki [[rusak lan {{bubrah.": "Kali bening.",
    "แม่น้ำสายนี้ยาวมาก\n\nมีปลาหลายชนิด": "แม่น้ำสายนี้ยาวมาก\nมีปลาหลายชนิด",
    "河很长。面积是{{数}}。鱼很多。": "河很长。鱼很多。",
    "Kali bening. " + "{{a|" * 100 + "}}" * 100: "",
}


@pytest.mark.parametrize("wikitext", CASES, ids=range(len(CASES)))
def test_prose(wikitext):
    assert prose(wikitext, ["Barkas"]) == CASES[wikitext]


@pytest.mark.parametrize("opening", ["<ref>", "{{", "[[", "[http://a ", "<!--", "(", "<ref ", "{{a}} "])
def test_many_unclosed_openings_leave_the_text_before_them(opening):
    assert prose("Kali bening.\n\n" + opening * 30_000) == "Kali bening."


DUMP = """<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo><namespaces>
<namespace key="0"/><namespace key="14">Категорія</namespace></namespaces></siteinfo>
<page><title>Річка</title><ns>0</ns><revision><text>Стара версія.</text></revision>
<revision><text>Річка тече.[[категорія:Води|Р]]</text></revision></page>
<page><title>Ріка</title><ns>0</ns><redirect title="Річка"/><revision><text>Див. річка.</text></revision></page>
<page><title>Обговорення:Річка</title><ns>1</ns><revision><text>Добра стаття.</text></revision></page></mediawiki>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_dump_gives_its_articles(tmp_path, encoding):
    (path := tmp_path / "ukwiki.xml.bz2").write_bytes(bz2.compress(DUMP.encode(encoding)))
    corpus = Corpus.read(path)
    assert list(corpus.documents()) == [{"text": "Річка тече.", "source": path.name, "title": "Річка"}]
    assert corpus.ledger["sources"][0]["read"]["documents"] == 3


def test_a_dump_that_stops_between_pages_is_refused(tmp_path):
    (path := tmp_path / "ukwiki.xml").write_text(DUMP.removesuffix("</mediawiki>"), encoding="utf-8")
    with pytest.raises(UserError, match=r"ukwiki\.xml is cut short"):
        Corpus.read(path)
