"""What a text costs in tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from helpers.sampling import batched
from helpers.tokens.encoding import encode


@dataclass(frozen=True)
class TokenCount:
    tokens: int
    bytes: int
    characters: int
    words: int  # separated by spaces, so meaningless for Chinese, Japanese or Thai

    @property
    def bytes_per_token(self) -> float:
        return self.bytes / self.tokens

    @property
    def fertility(self) -> float:
        """Tokens a word."""
        return self.tokens / self.words


def count_tokens(tokenizer: Any, texts: str | Sequence[str]) -> TokenCount:
    texts = [texts] if isinstance(texts, str) else texts
    return TokenCount(
        sum(len(ids) for batch in batched(texts) for ids in encode(tokenizer, batch)),
        sum(len(text.encode()) for text in texts),
        sum(map(len, texts)),
        sum(len(text.split()) for text in texts),
    )
