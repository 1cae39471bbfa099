"""Embed sentences with all-MiniLM-L6-v2, and print how alike they are.

    pip install '.[embedding]'
    python examples/embed_sentences.py "A cat sleeps." "The kitten naps." "Rates rose again."

The model is BERT, written out in plain array operations. It is downloaded by name from the Hugging
Face hub, or read from a folder given as --model.
"""

import argparse
import json
import math
from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Padding, Tokenizer, Truncation

import ndres as nd

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "sentence_bert_config.json", "tokenizer.json", "model.safetensors"]
SENTENCES = ["A cat sleeps on the sofa.", "The kitten takes a nap.", "Interest rates rose again."]


class SentenceEncoder:
    def __init__(self, model=MODEL):
        folder = Path(model)
        if not folder.is_dir():
            folder = Path(snapshot_download(model, allow_patterns=FILES))
        self.config = json.loads((folder / "config.json").read_bytes())
        self.weights = nd.load(folder / "model.safetensors")
        limits = json.loads((folder / "sentence_bert_config.json").read_bytes())
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
        tokenizer.truncation = Truncation(max_length=limits["max_seq_length"])
        tokenizer.padding = Padding()
        self.tokenizer = tokenizer.compile()

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def layer_norm(self, x, name):
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        x = centred / nd.sqrt(variance + self.config["layer_norm_eps"])
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attention(self, x, is_token, name):
        by_head = (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.linear(x, f"{name}.{part}").reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = (query / math.sqrt(query.shape[-1])) @ key.mT
        shares = nd.softmax(nd.where(is_token[:, None, None], scores, -nd.inf))
        return (shares @ value).swapaxes(1, 2).reshape(x.shape)

    def layer(self, x, is_token, name):
        attended = self.attention(x, is_token, f"{name}.attention.self")
        x = x + self.linear(attended, f"{name}.attention.output.dense")
        x = self.layer_norm(x, f"{name}.attention.output.LayerNorm")
        hidden = self.linear(x, f"{name}.intermediate.dense")
        hidden = 0.5 * hidden * (1 + nd.erf(hidden * math.sqrt(0.5)))
        x = x + self.linear(hidden, f"{name}.output.dense")
        return self.layer_norm(x, f"{name}.output.LayerNorm")

    @nd.scoped
    def encode(self, sentences):
        """A unit vector for each sentence. They go through the model as one padded batch."""
        batch = self.tokenizer.encode_batch(sentences)
        ids = nd.array([sentence.ids for sentence in batch])
        is_token = nd.array([sentence.attention_mask for sentence in batch], bool)
        x = (
            self.weights["embeddings.word_embeddings.weight"][ids]
            + self.weights["embeddings.token_type_embeddings.weight"][0]
            + self.weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        )
        x = self.layer_norm(x, "embeddings.LayerNorm")
        for number in range(self.config["num_hidden_layers"]):
            x = self.layer(x, is_token, f"encoder.layer.{number}")
        # The direction of the tokens' sum is that of their mean.
        return nd.normalize((x * is_token[..., None]).sum(1))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--device", help="cpu, opencl or opencl:N; default: the best one")
    options = parser.parse_args(arguments)
    with nd.NDManager(options.device):
        vectors = SentenceEncoder(options.model).encode(options.sentences)
        for row, sentence in zip((vectors @ vectors.T).tolist(), options.sentences, strict=True):
            print(*(f"{cosine:5.2f}" for cosine in row), "", sentence)


if __name__ == "__main__":
    main()
