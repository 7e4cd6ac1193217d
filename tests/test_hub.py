"""A base that cannot be had is refused clearly. The Hub here is a local server that knows no model."""

import http.server
import os
import subprocess
import sys
import threading

import pytest


class NoSuchModel(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_HEAD = do_GET


@pytest.mark.parametrize("offline", ["0", "1"])
def test_a_wrong_name_or_no_network(reviews, tmp_path, offline):
    with http.server.HTTPServer(("127.0.0.1", 0), NoSuchModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": offline}
        command = [sys.executable, "-m", "lowlm", "train", reviews, "--base", "some/model", "--out", tmp_path / "m"]
        done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "Cannot get the model 'some/model'" in done.stderr and "--preset ngrams" in done.stderr
    assert list(tmp_path.iterdir()) == [reviews]
