"""The benchmark's other side: the same models on Hugging Face's BERT, with our allocator and our choices."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional

from core_tf.cli.process import configure_process
from experiments.bench.contender import LABELS, RATE, WINDOW, Batches, Contender, Model, head_weights, serve, targets

_AT_ONCE = 2  # Micro-batches, as in core-tf.


class Peer(Contender):
    def __init__(self, encoder: str, model: Model, precision: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.backends.cudnn.allow_tf32 = False
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.spec, self.is_mixed = model, precision == "bfloat16"
        self.micro_batch_tokens, self.side_by_side = model.max_length, False
        own_cores = max((os.cpu_count() or 1) // _AT_ONCE, 1)
        self.pool = ThreadPoolExecutor(_AT_ONCE, initializer=torch.set_num_threads, initargs=(own_cores,))
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
        self.bert = transformers.BertModel.from_pretrained(
            encoder, attention_probs_dropout_prob=model.attention_dropout
        )
        self.words = self.bert.embeddings.word_embeddings
        self.words.sparse = True  # As in core-tf, the table's gradient is made dense only once in a step.
        self.convolution = torch.nn.Conv1d(LABELS, LABELS, WINDOW)
        self.classifier = torch.nn.Linear(self.bert.config.hidden_size, LABELS)
        for layer, weight in zip((self.convolution, self.classifier), head_weights(self.bert.config.hidden_size)):
            layer.weight.data = torch.tensor(weight.T.copy())
            layer.bias.data.zero_()
        self.model = torch.nn.ModuleList([self.bert, self.convolution, self.classifier]).to(self.device)
        labels = self.tokenizer.convert_tokens_to_ids([f"[unused{index}]" for index in range(LABELS)])
        self.tail = [self.tokenizer.sep_token_id, *([*labels, self.tokenizer.sep_token_id] * (model.head == "core"))]

    def own_commands(self) -> dict[str, Callable[..., Any]]:
        return {"configure": self.configure}

    def configure(self, micro_batch_tokens: int, side_by_side: bool, compiled: bool) -> None:
        """Sets how micro-batches are cut and run, and compiles the blocks for good. They share one compilation."""
        self.micro_batch_tokens, self.side_by_side = micro_batch_tokens, side_by_side
        torch._dynamo.config.recompile_limit = 256  # After its default of eight, it runs new shapes uncompiled.
        for block in self.bert.encoder.layer if compiled else ():
            block.compile(dynamic=True)

    def scores(self, batches: Batches) -> np.ndarray:
        self.model.eval()
        ids = self.token_ids(sum(batches, []))
        scores = np.empty((len(ids), LABELS), np.float32)

        def score(micro_batches: list[list[int]]) -> None:
            with torch.no_grad(), self._precision():  # One block for all, so that the weights are cast once.
                for rows in micro_batches:
                    scores[rows] = self._logits([ids[row] for row in rows]).sigmoid().cpu().numpy()

        self._share_out(score, ids)
        return scores

    def trainer(self, batches: Batches) -> Callable[[], None]:
        ids = [[row[: self.spec.crop] for row in self.token_ids(batch)] for batch in batches]
        wanted = torch.tensor(targets(len(batches[0])), dtype=torch.float32, device=self.device)
        optimizer = torch.optim.AdamW(self.model.parameters(), RATE, eps=1e-6, weight_decay=0.01, fused=True)

        def differentiate(batch: list[list[int]], micro_batches: list[list[int]]) -> None:
            for rows in micro_batches:
                with self._precision():
                    logits = self._logits([batch[row] for row in rows])
                loss = functional.binary_cross_entropy_with_logits(logits, wanted[rows], reduction="sum")
                (loss / len(batch)).backward()

        def run() -> None:
            self.model.train()
            for batch in ids:
                self._share_out(partial(differentiate, batch), batch)
                self.words.weight.grad = self.words.weight.grad.to_dense()
                norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
                norm.item()

        return run

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        cut = {"truncation": True, "max_length": self.spec.max_length - self.spec.added_tokens}
        return self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, **cut)["input_ids"]

    def states(self, texts: list[str]) -> np.ndarray:
        self.model.eval()
        with torch.no_grad(), self._precision():
            states, lengths, positions = self._encode(self.token_ids(texts))
        return states[positions < lengths + self.spec.added_tokens].float().cpu().numpy()

    def multiplier(self, size: int) -> Callable[[], None]:
        matrix = torch.randn(size, size, device=self.device)
        return lambda: (matrix @ matrix)[0, 0].item()

    def gpu(self) -> tuple[str, int] | None:
        return (torch.cuda.get_device_name(), torch.cuda.max_memory_allocated()) if self.device == "cuda" else None

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.is_mixed)

    def _share_out(self, work: Callable[[list[list[int]]], None], texts: list[list[int]]) -> None:
        """Hands the texts' micro-batches to `work`: all on this thread, or a share on each thread of the pool."""
        micro_batches = list(self._micro_batches(texts))
        if self.side_by_side and len(micro_batches) > 1:
            list(self.pool.map(work, [micro_batches[first::_AT_ONCE] for first in range(_AT_ONCE)]))
        else:
            work(micro_batches)

    def _micro_batches(self, texts: list[list[int]]) -> Iterator[list[int]]:
        """Groups the texts' indices as core-tf does: the longest first, and as many as fit."""
        order = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
        while order:
            size = max(self.micro_batch_tokens // (len(texts[order[0]]) + self.spec.added_tokens), 1)
            yield order[:size]
            order = order[size:]

    def _encode(self, texts: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        rows = [torch.tensor([self.tokenizer.cls_token_id, *text, *self.tail]) for text in texts]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(self.device)
        lengths = torch.tensor([[len(text)] for text in texts], device=self.device)
        positions = torch.arange(ids.shape[1], device=self.device)[None]
        mask = positions < lengths + self.spec.added_tokens
        segments = mask & (positions > lengths + 1)
        states = self.bert(input_ids=ids, attention_mask=mask.long(), token_type_ids=segments.long())
        return states.last_hidden_state, lengths, positions

    def _logits(self, texts: list[list[int]]) -> torch.Tensor:
        states, lengths, positions = self._encode(texts)
        is_text = (positions > 0) & (positions <= lengths)
        if self.spec.head == "bert_peak":
            own = functional.linear(
                functional.dropout(states, 0.1, self.model.training), self.classifier.weight
            ).float()
            return (own * own.masked_fill(~is_text[:, :, None], -1e9).softmax(dim=1)).sum(dim=1) + self.classifier.bias
        unit = functional.normalize(states, dim=-1)
        labels = unit[torch.arange(len(texts), device=self.device)[:, None], lengths + 2 + positions[:, :LABELS]]
        g = labels @ unit.transpose(1, 2) * is_text[:, None]
        m = self.convolution(functional.pad(g, ((WINDOW - 1) // 2, WINDOW // 2))).relu()
        alpha = m.amax(dim=1).masked_fill(~is_text, -1e9).softmax(dim=1).tanh()
        pooled = (alpha[:, None] @ states)[:, 0]
        return self.classifier(functional.dropout(pooled, 0.1, self.model.training)).float()


if __name__ == "__main__":
    configure_process()
    serve(Peer)
