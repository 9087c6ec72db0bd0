"""What the audit can say: for each check, what the trouble causes and how to mend it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from helpers.tokens.layout import Layout
from helpers.tokens.vocabulary import Vocabulary

_AGAIN = "Expand the base again with `vocabx expand`."
_REGROW = "Grow the tokenizer with `vocabx tokenizer`, then expand again."
_TAIL = 50

# fmt: off
_ADVICE = {
    "config-size": ("Loading fails, or the matrices are replaced by random ones.",
                    "Set vocab_size to the rows of both matrices, which must be equal."),
    "tokenizer-size": ("Text with one of the last tokens raises an index error.", _AGAIN),
    "tokenizer-not-grown": ("The extra rows are never read, and generating one writes nothing.",
                            "Save the grown tokenizer into the model's folder."),
    "padding": ("Nothing: no token uses those rows.", "None needed."),
    "id-collision": ("Two tokens share a row, or tokens read rows meant for others.", _REGROW),
    "special-ids": ("Prompts open with the wrong token, or generation does not stop.",
                    "Set those ids to the tokenizer's own, as `vocabx expand` does."),
    "tokens-lost": ("Old text is cut into tokens that the model never learned.", _REGROW),
    "rows-left-behind": ("Old tokens read other tokens' rows, so all text is scrambled.", _AGAIN),
    "ids-moved": ("Data that was tokenised with the base is no longer valid.",
                  "Tokenise it again."),
    "old-rows-replaced": ("The model has lost what it knew of those tokens.", _AGAIN),
    "old-rows-changed": ("Nothing, if the model was trained.", "If it was not, expand again."),
    "zero-rows": ("Those tokens carry no meaning, and their gradients can overflow.", _AGAIN),
    "non-finite-rows": ("The loss is NaN, for all text if the row is in the head.", _AGAIN),
    "row-scale": ("Large rows swamp the softmax or the layers; tiny ones get huge gradients.",
                  "Start from mean_of_pieces, or train the new rows alone first."),
    "duplicate-rows": ("The model cannot tell those tokens apart, and starts far from trained.",
                       "Start from mean_of_pieces, or train the new rows alone first."),
    "same-pieces": ("They look alike until trained, since an average ignores order.",
                    "Train the new rows."),
    "dead-tokens": ("No text produces them, so their rows are never trained.", _REGROW),
    "round-trip": ("Generated text comes out garbled wherever they occur.",
                   "Add words as merges, with `vocabx tokenizer --words`, not with add_tokens."),
    "partial-characters": ("Alone they decode to U+FFFD; in text they are whole.", "None needed."),
    "stale-file": ("Some loaders prefer that file, and get another vocabulary.",
                   "Delete the file, or the stale entry."),
    "loader-disagrees": ("Ids differ between loaders, and a token that only one has lacks a row.",
                         "Load and save the tokenizer once, then expand the model to fit it."),
    "loader-splits": ("Under AutoTokenizer no text produces them, whatever the file says.",
                      "Set tokenizer_class to PreTrainedTokenizerFast, which obeys the file."),
    "tie": ("Loaders tie or invent the head, and the real one is lost.",
            "Set tie_word_embeddings to true only if one matrix serves as both."),
}
# fmt: on


@dataclass(frozen=True)
class Finding:
    """A `fault` makes the model wrong; a `note` is worth knowing."""

    level: Literal["fault", "note"]
    check: str
    found: str
    causes: str
    remedy: str

    def __str__(self) -> str:
        return (
            f"{self.level.upper()} {self.check}: {self.found}\n"
            f"  Causes: {self.causes}\n  Remedy: {self.remedy}"
        )


def finding(check: str, found: str, *, fault: bool = True) -> Finding:
    return Finding("fault" if fault else "note", check, found, *_ADVICE[check])


@dataclass(frozen=True)
class Suspects:
    """The tokens to examine: the new ones if a layout is known, else all of them."""

    vocabulary: Vocabulary
    layout: Layout | None

    @property
    def ids(self) -> Sequence[int]:
        if self.layout:
            return self.layout.new_ids
        special = {
            i for i, t in self.vocabulary.backend.get_added_tokens_decoder().items() if t.special
        }
        return [id_ for id_ in range(len(self.vocabulary)) if id_ not in special]

    def report(
        self, check: str, ids: Collection[int], what: str, *, fault: bool = True
    ) -> list[Finding]:
        """Sound base models have odd tokens too. So with no layout, oddities count only if they
        reach the end of the vocabulary, where tokens are appended."""
        if not len(ids) or not (self.layout or max(ids) >= self.ids[-_TAIL:][0]):
            return []
        return [finding(check, f"{what}: {self.name(ids)}.", fault=fault)]

    def name(self, ids: Collection[int]) -> str:
        shown = ", ".join(f"{i} {str(self.vocabulary.tokens[i])!r}" for i in sorted(ids)[-3:])
        shown = shown.replace("\\\\x", "\\x")  # a stray byte is escaped once already
        return f"{len(ids):,}, such as {shown}" if len(ids) > 3 else shown
