"""The model's maths written plainly, a sentence at a time in float64, with none of the fast path."""

import math

import torch

from forebear.corpus.subwords import END


class Reference:
    def __init__(self, network):
        self.shape = network.shape
        self.weights = {
            name: w.detach().double().requires_grad_() for name, w in network.state_dict().items()
        }

    def table(self, side):
        return self.weights.get(f"{side}_embedding", self.weights["target_embedding"])

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        standard = (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True, correction=0) + 1e-5).sqrt()
        return standard * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def attention(self, query, key, value, causal):
        heads = []
        for q, k, v in zip(*(x.chunk(self.shape.heads, dim=1) for x in (query, key, value)), strict=True):
            scores = q @ k.T / math.sqrt(q.shape[1])
            if causal:
                scores = scores + torch.full_like(scores, -math.inf).triu(1)
            heads.append(scores.softmax(1) @ v)
        return torch.cat(heads, dim=1)

    def stack(self, stack, ids, depth, causal, memory=None):
        half = self.shape.width // 2
        rates = [10000 ** (-i / (half - 1)) for i in range(half)]
        waves = [
            [f((at + 2) * rate) for f in (math.sin, math.cos) for rate in rates] for at in range(len(ids))
        ]
        table = self.table("source" if stack == "encoder" else "target")
        x = table[ids] * math.sqrt(self.shape.width) + torch.tensor(waves, dtype=torch.float64)
        for layer in (f"{stack}.layers.{index}" for index in range(depth)):
            own = self.linear(f"{layer}.self_query_key_value", self.norm(f"{layer}.self_norm", x))
            x = x + self.linear(f"{layer}.self_output", self.attention(*own.chunk(3, dim=1), causal))
            if memory is not None:
                query = self.linear(f"{layer}.cross_query", self.norm(f"{layer}.cross_norm", x))
                key, value = self.linear(f"{layer}.cross_key_value", memory).chunk(2, dim=1)
                x = x + self.linear(f"{layer}.cross_output", self.attention(query, key, value, False))
            inner = self.linear(f"{layer}.feed_in", self.norm(f"{layer}.feed_norm", x)).relu()
            x = x + self.linear(f"{layer}.feed_out", inner)
        return self.norm(f"{stack}.norm", x)

    def encode(self, source):
        return self.stack("encoder", source, self.shape.encoder_layers, False)

    def logits(self, source, target):
        states = self.stack(
            "decoder", [END, *target[:-1]], self.shape.decoder_layers, True, self.encode(source)
        )
        return states @ self.table("target").T

    def next_word_logits(self, side, text, depth):
        stack = "encoder" if side == "source" else "decoder"
        return self.stack(stack, [END, *text[:-1]], depth, True) @ self.table(side).T

    def gradient(self, loss):
        gradients = torch.autograd.grad(loss, list(self.weights.values()), materialize_grads=True)
        return dict(zip(self.weights, gradients, strict=True))


def cross_entropy(logits, labels, smoothing):
    wanted = (1 - smoothing) * torch.eye(logits.shape[1], dtype=torch.float64)[
        labels
    ] + smoothing / logits.shape[1]
    return -(wanted * logits.softmax(1).log()).sum()


def kl(p, q):
    return (p * (p / q).log()).sum()


def js(p, q):
    return (kl(p, (p + q) / 2) + kl(q, (p + q) / 2)) / 2
