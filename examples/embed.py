"""Turns sentences into vectors with an encoder, and says how alike each is to the first.

python embed.py FOLDER "A man is eating." "Someone has a meal." "The sky is blue."

The folder has an encoder's model.onnx and its tokenizer.json. This needs `tokenizers` 1.0 or later.
"""

import argparse
from pathlib import Path

import numpy as np
from tokenizers import Padding, Tokenizer

import tiercel


def embed(folder: Path, sentences: list[str]) -> np.ndarray:
    """A vector of length 1 for each sentence: the mean of what the model gives for its tokens."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    # The file may ask for a fixed length, but the longest sentence's is all that is needed.
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    tokens = {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
    }
    session = tiercel.InferenceSession(folder / "model.onnx")
    feeds = {argument.name: tokens[argument.name] for argument in session.get_inputs()}
    states = session.run(None, feeds)[0]
    sums = (states * tokens["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()
    vectors = embed(arguments.folder, arguments.sentences)
    for sentence, similarity in zip(arguments.sentences, vectors @ vectors[0], strict=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
