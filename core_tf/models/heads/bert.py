"""BERT: the paper's plain baseline."""

from __future__ import annotations

from core_tf.models.head import Encoded, Head, Tensors


class Bert(Head):
    """The paper's BERT baseline: the pooled `[CLS]` state, dropout, one dense layer."""

    reads_pooler = True

    def call(self, encoded: Encoded) -> Tensors:
        return {"logits": self.classifier(self.dropout(encoded.pooled))}


HEAD = Bert
