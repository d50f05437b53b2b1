"""CORE (IJCAI 2021): multi-label text classification in which BERT reads the text and the labels together.

The names in `__all__` and the `core-tf` command are the public interface. The modules are not.
"""

from typing import TYPE_CHECKING, Any

from core_tf.errors import UserError

if TYPE_CHECKING:
    from core_tf.estimator import CoreClassifier
    from core_tf.tagger import Tagger

__version__ = "0.1.0"
__all__ = ["CoreClassifier", "Tagger", "UserError"]


def __getattr__(name: str) -> Any:
    """Imports a class on its first use, so that the command line starts quickly and the Tagger needs no TensorFlow."""
    if name == "CoreClassifier":
        from core_tf.estimator import CoreClassifier

        return CoreClassifier
    if name == "Tagger":
        from core_tf.tagger import Tagger

        return Tagger
    raise AttributeError(f"module 'core_tf' has no attribute {name!r}")
