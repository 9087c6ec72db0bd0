"""Grow a tokenizer from a corpus, a word list or a second SentencePiece model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from helpers.errors import VocabError
from helpers.names import Name
from helpers.sampling import MAX_BYTES, batched, sample
from helpers.tokens.append import Recipe, append_tokens, require_growable
from helpers.tokens.learn import learn
from helpers.tokens.rules import Rules, is_mostly_latin
from helpers.tokens.vocabulary import TokenizerLike, Vocabulary, collector_paused
from helpers.tokens.words import Chains, forms, is_marker

_PASSAGE_CHARS = 8000


@dataclass(frozen=True, repr=False)
class Growth:
    """A grown tokenizer. `recipes` holds the parts of each new token, in rank order."""

    base: Vocabulary
    vocabulary: Vocabulary
    recipes: list[Recipe]
    notes: list[str]

    @cached_property
    def tokenizer(self) -> Any:
        """The transformers tokenizer, as `AutoTokenizer` loads it after a save."""
        return self.vocabulary.tokenizer()

    @property
    def added(self) -> int:
        return self.vocabulary.backend.get_vocab_size() - len(self.base)

    def __repr__(self) -> str:
        return f"Growth({len(self.base)} old tokens, {self.added} new)"


@collector_paused()
def grow_tokenizer(
    base: TokenizerLike,
    texts: Iterable[str] | None = None,
    new_tokens: int | None = None,
    *,
    words: Iterable[str] = (),
    second_model: Name | None = None,
    keep: Iterable[str] = (),
    mix: Iterable[str] | None = None,
    mix_weight: float = 0.2,
    ascii_tokens: bool | None = None,
    max_bytes: int = MAX_BYTES,
) -> Growth:
    """Add tokens after the last old id, as merges that rank after every old merge.

    `new_tokens` come from `texts`, by continued BPE, or from the pieces of `second_model`.
    `words` are added on top, and those shaped like `<tool>` become special tokens.
    No document of `keep` changes. `mix` is original-language text that gets the share
    `mix_weight` of the counts. All-ASCII tokens are learned only for a Latin-script target or a
    mixture, unless `ascii_tokens` decides.
    """
    if any(isinstance(each, str) for each in (texts, words, keep, mix)):
        raise VocabError("Give texts and words as lists of strings; Corpus(path) reads a file.")
    words, keep = list(dict.fromkeys(words)), list(keep)
    if texts is not None and second_model is not None:
        raise VocabError("Give a corpus or a second model to take tokens from, not both.")
    if texts is None and second_model is None and not words:
        raise VocabError("There is nothing to add; give a corpus, a word list or a second model.")
    if (new_tokens is None and texts is not None) or (new_tokens is not None and new_tokens < 1):
        raise VocabError(f"The number of new tokens must be 1 or more, not {new_tokens}.")
    if not 0 < mix_weight < 1:
        raise VocabError(f"The mixture's weight must lie between 0 and 1, not {mix_weight}.")
    base = Vocabulary.of(base)
    require_growable(base)
    rules = Rules(base, keep)
    notes: list[str] = []
    recipes: list[Recipe] = []
    if texts is not None and new_tokens:
        weighted = _weighted_samples(texts, mix, mix_weight, max_bytes, notes)
        target = weighted[0][0]
        if ascii_tokens is None:
            ascii_tokens = mix is not None or is_mostly_latin(target[:: 1 + len(target) // 200])
        recipes = learn(base, weighted, new_tokens, _guard(rules, ascii_tokens))
    elif second_model is not None:
        recipes = _from_second_model(base, second_model, new_tokens, rules, ascii_tokens, notes)
    if new_tokens and len(recipes) < new_tokens:
        cause = "no other allowed pair occurs twice in the text"
        cause = "the second model has no more to give" if second_model else cause
        notes.append(f"Only {len(recipes):,} of {new_tokens:,} tokens were added: {cause}.")

    chains = Chains(base, rules.allow, recipes)
    markers = _add_words(words, chains, rules, keep, notes)
    if not chains.recipes and not markers:
        raise VocabError(" ".join(["No token could be added.", *notes[:5]]))
    return Growth(base, append_tokens(base, chains.recipes, markers), chains.recipes, notes)


def changed_share(old: TokenizerLike, new: TokenizerLike, documents: Iterable[str]) -> float:
    """The share of `documents` that the two tokenizers cut differently."""
    pair = Vocabulary.of(old), Vocabulary.of(new)
    changed = total = 0
    for batch in batched(documents):
        before, after = ([[v.spellings[i] for i in ids] for ids in v.encode(batch)] for v in pair)
        changed += sum(a != b for a, b in zip(before, after, strict=True))
        total += len(batch)
    return changed / max(total, 1)


def _add_words(
    words: list[str], chains: Chains, rules: Rules, keep: list[str], notes: list[str]
) -> list[str]:
    """Chain the words, note each that fails, and return the markers to add."""
    markers = []
    for word in words:
        if not is_marker(word):
            for form in forms(word):
                if problem := chains.add(form):
                    notes.append(f"{form!r} was not added: {problem}.")
                    break
        elif word in rules.taken or word.encode() in chains.rank:
            notes.append(f"{word!r} was not added: it is a token already.")
        elif any(word in text for text in keep):
            notes.append(f"{word!r} was not added: it occurs in kept text.")
        else:
            markers.append(word)
    return markers


def _guard(rules: Rules, ascii_tokens: bool) -> Callable[[bytes], bool]:
    return rules.allow if ascii_tokens else lambda data: not data.isascii() and rules.allow(data)


def _weighted_samples(
    texts: Iterable[str],
    mix: Iterable[str] | None,
    mix_weight: float,
    max_bytes: int,
    notes: list[str],
) -> list[tuple[list[str], float]]:
    def take(documents: Iterable[str], limit: int) -> tuple[list[str], int]:
        seen = 0

        def counted(document: str) -> str:
            nonlocal seen
            seen += len(document.encode())
            return document

        chosen = sample(map(counted, documents), limit, max_chars=_PASSAGE_CHARS)
        size = sum(len(text.encode()) for text in chosen)
        if not size:
            raise VocabError("There is no text to learn tokens from; give at least one document.")
        if size < seen:
            notes.append(f"Learned from an even sample: {size / 1e6:.1f} of {seen / 1e6:.1f} MB.")
        return chosen, size

    target, size = take(texts, max_bytes)
    if mix is None:
        return [(target, 1.0)]
    original, other = take(mix, max_bytes // 2)
    return [(target, 1.0), (original, mix_weight / (1 - mix_weight) * size / other)]


def _from_second_model(
    base: Vocabulary,
    model: Name,
    limit: int | None,
    rules: Rules,
    ascii_tokens: bool | None,
    notes: list[str],
) -> list[Recipe]:
    from helpers.tokens.sentencepiece import ordinary_pieces

    if not Path(model).is_file():
        raise VocabError(f"{model}: no such file; give a SentencePiece .model file.")
    pieces = ordinary_pieces(Path(model).read_bytes(), model)
    if ascii_tokens is None:
        ascii_tokens = is_mostly_latin(pieces)
    chains = Chains(base, _guard(rules, ascii_tokens), [])
    refused = []
    for piece in pieces:
        if len(chains.recipes) == limit:
            break
        if chains.add(piece, limit or float("inf")):
            refused.append(piece)
    if refused:
        notes.append(
            f"{len(refused):,} pieces of {Path(model).name} cannot be one token here without "
            f"changing protected text or crossing a split, such as {refused[:5]}."
        )
    return chains.recipes
