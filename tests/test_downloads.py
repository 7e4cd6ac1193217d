import bz2
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lowlm import Corpus, UserError, __version__
from lowlm.data.catalogue import CATALOGUE, public_file, public_text
from lowlm.data.corpus.wikipedia import download_wikipedia

PAGE = b"<page><title>Kali</title><ns>0</ns><revision><text>Banyu [[mili]].</text></revision></page>"
DUMP = bz2.compress(b"<mediawiki>" + PAGE + b"</mediawiki>")
NAME = "map_bmswiki-20240601-pages-articles.xml.bz2"
ADDRESS = f"/map_bmswiki/20240601/{NAME}"
SUMS = f"{'0' * 40}  {NAME.replace('articles', 'articles-multistream')}\n{hashlib.sha1(DUMP).hexdigest()}  {NAME}\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.agents.append(self.headers["User-Agent"])
        if server.refusal:
            return self.send_error(server.refusal)
        if server.down or self.path not in server.files:
            return self.send_error(503 if server.down else 404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        body = server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.path == ADDRESS:
            server.starts.append(start)
            body = body[: server.cuts.pop(0)] if server.cuts else body
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {"/map_bmswiki/latest/map_bmswiki-latest-sha1sums.txt": SUMS.encode(), ADDRESS: DUMP}
        server.starts, server.cuts, server.ranges, server.down = [], [], True, False
        server.agents = []
        server.refusal = None
        monkeypatch.delenv("LOWLM_CONTACT", raising=False)
        for name in ("LOWLM_WIKIMEDIA", "LOWLM_GITHUB"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LOWLM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("LOWLM_DATA", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_language_code_is_enough(server):
    corpus = Corpus.read("wikipedia:map-bms")
    [source] = corpus.ledger["sources"]
    assert list(corpus.texts()) == ["Banyu mili."]
    assert source["origin"].endswith(ADDRESS) and source["licence"] == "CC BY-SA 4.0"


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 50, 50]), (False, [0, 0, 0])])
def test_a_broken_download_is_resumed_and_then_kept(server, ranges, starts):
    server.cuts, server.ranges = [50, 0], ranges
    with pytest.raises(UserError, match="again"):
        download_wikipedia("map-bms")
    for server.down in (False, False, True):
        assert download_wikipedia("map-bms")[0].read_bytes() == DUMP
    assert server.starts == starts


def test_a_wrong_checksum_or_code_is_refused(server, tmp_path):
    server.files[ADDRESS] = DUMP[::-1]
    with pytest.raises(UserError, match="checksum"):
        download_wikipedia("map-bms")
    assert not [*tmp_path.rglob("*.bz2"), *tmp_path.rglob("*.part")]
    with pytest.raises(UserError, match="'xx'"):
        download_wikipedia("xx")


@pytest.mark.parametrize(
    ("code", "wiki"),
    [
        ("be-tarask", "be_x_oldwiki"),
        ("be-x-old", "be_x_oldwiki"),
        ("BE_TARASK", "be_x_oldwiki"),
        ("be", "bewiki"),
        ("nan", "zh_min_nanwiki"),
        ("zh-min-nan", "zh_min_nanwiki"),
        ("yue", "zh_yuewiki"),
        ("vro", "fiu_vrowiki"),
        ("gsw", "alswiki"),
    ],
)
def test_a_code_leads_to_its_wikis_database(server, code, wiki):
    name = NAME.replace("map_bmswiki", wiki)
    server.files = {
        f"/{wiki}/latest/{wiki}-latest-sha1sums.txt": SUMS.replace("map_bmswiki", wiki).encode(),
        f"/{wiki}/20240601/{name}": DUMP,
    }
    assert download_wikipedia(code)[0].name == name


@pytest.mark.parametrize(
    ("contact", "sent"),
    [
        ("", ""),
        (" sari@example.org ", " (sari@example.org)"),
        ("https://example.org/User:Đào\n2", " (https://example.org/User:%C4%90%C3%A0o%0A2)"),
    ],
)
def test_the_user_agent_gives_the_users_contact_and_invents_none(server, monkeypatch, contact, sent):
    monkeypatch.setenv("LOWLM_CONTACT", contact)
    download_wikipedia("map-bms")
    assert server.agents == [f"lowlm/{__version__}{sent}"] * 2


@pytest.mark.parametrize(("status", "asks"), [(403, True), (429, True), (503, False)])
def test_only_a_refusal_asks_for_a_contact(server, status, asks):
    server.refusal = status
    with pytest.raises(UserError, match=str(status)) as caught:
        download_wikipedia("map-bms")
    assert ("LOWLM_CONTACT" in str(caught.value)) == asks


def test_the_catalogue_downloads_from_pinned_commits(server):
    server.files[f"/{CATALOGUE['sib200'].commit}/data/annotated/yor_Latn/dev.tsv"] = b"text"
    server.files[f"/{CATALOGUE['nusax'].commit}/datasets/sentiment/javanese/train.csv"] = b"changed"
    server.files[f"/{CATALOGUE['aspects'].commit}/dataset/casa_absa-prosa/test_preprocess.csv"] = (
        b"sentence,fuel,price\nirit tenan,positive,neutral\n"
    )
    assert public_file("sib200", "yor_Latn", "valid").read_text() == "text"
    assert public_file("aspects", "indonesian", "test").read_text() == "sentence,fuel,price\nirit tenan,1,0\n"
    with pytest.raises(UserError, match="checksum"):
        public_file("nusax", "javanese")
    with pytest.raises(UserError, match="no language 'xxx_Latn'"):
        public_file("sib200", "xxx_Latn")


def test_the_catalogue_prefers_a_local_folder(server, tmp_path, monkeypatch):
    (path := tmp_path / "nusax/toba_batak/test.csv").parent.mkdir(parents=True)
    path.touch()
    monkeypatch.setenv("LOWLM_DATA", str(tmp_path))
    assert public_file("nusax", "toba_batak", "test") == path


def test_raw_text_is_gathered_with_its_licence(server):
    for task in ("emot", "paragraph", "topic"):
        for split in ("train", "valid", "test"):
            address = f"/{CATALOGUE['topics'].commit}/data/nusa_alinea-{task}-bug-{split}.csv"
            server.files[address] = f"id,text,label\n1,{task},x\n".encode()
    source = public_text("buginese")
    assert source.data == ["emot", "paragraph", "topic"] and source.licence == "Apache-2.0"
