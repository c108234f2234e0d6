"""Continues a text with a language model, and prints the tokens as they come.

python generate.py FOLDER "Once upon a time"
python generate.py FOLDER --chat "Why is the sky blue?"

The folder has a decoder's model.onnx and its tokenizer.json. This needs `tokenizers` 1.0.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import tiercel

CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
ELEMENT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def empty_past(past: tiercel.NodeArg, folder: Path) -> np.ndarray:
    """A cache of [batch, heads, positions, head size] that has no positions yet."""
    _, heads, _, head_size = past.shape
    if not isinstance(head_size, int):
        # ONNX Runtime GenAI's builder leaves that size free, and notes it beside the model.
        config = json.loads((folder / "genai_config.json").read_text())
        head_size = config["model"]["decoder"]["head_size"]
    return np.zeros((1, heads, 0, head_size), ELEMENT_TYPES[past.type])


def generate(folder: Path, prompt: list[int]) -> Iterator[int]:
    """Yields the likeliest next token, again and again."""
    session = tiercel.InferenceSession(folder / "model.onnx")
    inputs = {argument.name: argument for argument in session.get_inputs()}
    binding = session.io_binding()
    for name, argument in inputs.items():
        if name.startswith("past_key_values"):
            binding.bind_cpu_input(name, empty_past(argument, folder))
            binding.link(name.replace("past_key_values", "present"), name)
    # The first run takes the whole prompt, and each later one the token that the last gave.
    tokens, known = prompt, 0
    while True:
        total = known + len(tokens)
        feed = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(known, total, dtype=np.int64)[None],
            "use_cache_branch": np.array([known > 0]),
        }
        for name in feed.keys() & inputs.keys():
            binding.bind_cpu_input(name, feed[name])
        session.run_with_iobinding(binding)
        token = int(binding.get_output("logits").numpy()[0, -1].argmax())
        yield token
        tokens, known = [token], total


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text with a language model.")
    parser.add_argument("folder", type=Path, help="with model.onnx and tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--chat", action="store_true", help="ask it as a question, in ChatML")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
    text = CHAT.format(arguments.prompt) if arguments.chat else arguments.prompt
    prompt = list(tokenizer.encode(text).ids)
    if not prompt:
        parser.error("the prompt has no tokens")
    ends = {number for number, token in tokenizer.added_tokens.items() if token.special}
    # A token may hold part of a character, and its text may depend on the token before it.
    stream = tokenizer.decode_stream(prompt)
    print("" if arguments.chat else text, end="", flush=True)
    for token in itertools.islice(generate(arguments.folder, prompt), arguments.tokens):
        if token in ends:
            break
        print(stream.step(token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
