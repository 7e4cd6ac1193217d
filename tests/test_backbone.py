"""Opening the folders of lowlm's own architectures."""

import subprocess
import sys

import transformers

from lowlm import tiny_base
from lowlm.models.awd_lstm import AwdLstmConfig
from lowlm.models.fnet import FNetHybridConfig

OPEN_EACH = """
import sys
from lowlm.models.backbone import Backbone

for folder in sys.argv[1:]:
    backbone = Backbone.load(folder)
    print(backbone.network.config.model_type, backbone.max_length)
"""


def test_a_fresh_process_opens_lowlms_own_architectures(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_base(tmp_path / "base"))
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 16, "num_hidden_layers": 2}
    configs = [
        AwdLstmConfig(chunk_length=1000, **sizes),
        FNetHybridConfig(max_position_embeddings=48, intermediate_size=32, num_attention_heads=2, **sizes),
    ]
    folders = [tmp_path / config.model_type for config in configs]
    for config, folder in zip(configs, folders):
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    printed = subprocess.check_output([sys.executable, "-c", OPEN_EACH, *folders], text=True)
    assert printed.splitlines() == ["lowlm-awd-lstm 1000", "lowlm-fnet-hybrid 48"]
