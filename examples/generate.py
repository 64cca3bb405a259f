"""Generates text from a pretrained model, on two ranks.

    python examples/generate.py "Why is the sky blue?"

The first run downloads the model, and writes its model file to the current folder.
"""

import argparse
from pathlib import Path

import transformers

import plait

MAX_LENGTH = 1024

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--ranks", type=int, default=2)
parser.add_argument("--tokens", type=int, default=100, help="the longest answer")
options = parser.parse_args()

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
path = Path(f"{Path(options.model).name}.plait")
if not path.exists():
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    plait.export_decoder(model, path, MAX_LENGTH)
decoder = plait.load(path, ranks=options.ranks)

chat = [{"role": "user", "content": options.question}]
prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
tokens = tokenizer(prompt, return_tensors="np").input_ids
streamer = transformers.TextStreamer(tokenizer)
for _ in range(options.tokens):
    tokens = decoder(tokens).argmax(-1, keepdims=True)
    if tokens.item() == tokenizer.eos_token_id:
        break
    streamer.put(tokens)
streamer.end()
