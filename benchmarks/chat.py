"""Whether a chat model still chats in English after it is expanded for another script.

python benchmarks/chat.py BASE MODEL

Both answer 100 model-written requests greedily, in up to 100 tokens. Each request has a check.
"""

import re
import sys

import numpy as np
import regex

import helpers
from helpers.evaluation.intervals import share_change_interval
from helpers.model.generation import generate_batch

TOPICS = "rain music bread Thailand trains dogs Bangkok chess rivers China"
# A request, and the pattern that a reply matches if it follows it.
REQUESTS = {
    "Write one sentence about {}.": r"\A[^.!?\n]+[.!?]\W*\Z",
    "Repeat this word and say nothing else: {}": r"(?i)\A\W*{}\W*\Z",
    "Give a numbered list of three words about {}.": r"(?s)1\..*2\..*3\.",
    "Ask me a short question about {}.": r"\?",
    "Answer yes or no: have you heard of {}?": r"(?i)\A\W*(yes|no)\b",
    "Write a short sentence that has the words '{}' and 'today'.": r"(?is)(?=.*{}).*today",
    "Write a short note that thanks a friend for a book on {}.": r"(?i)thank",
    "Rewrite this in the past tense: I talk about {}.": r"(?i)talked|was talking",
    "Translate into French: I like {}.": r"(?i)j'aime|j'adore",
    "Greet me, and then briefly say what you know about {}.": r"(?i)\A\W*(hello|hi|hey|greetings)",
}


def outcomes(name: str) -> dict[str, np.ndarray]:
    model, tokenizer = helpers.load_model(name), helpers.load_tokenizer(name)
    cases = [
        (request.format(topic), pattern.format(topic))
        for request, pattern in REQUESTS.items()
        for topic in TOPICS.split()
    ]
    replies = generate_batch(model, tokenizer, [case[0] for case in cases], 100, chat=True)
    found = {
        "has letters of another script": [
            regex.search(r"[^\P{L}\p{Latin}]", each.text) for each in replies
        ],
        "ends its turn": [each.ended for each in replies],
        "follows the request": [
            re.search(pattern, each.text.strip())
            for (_, pattern), each in zip(cases, replies, strict=True)
        ],
    }
    return {label: np.array(list(map(bool, values)), int) for label, values in found.items()}


def main(base: str, model: str) -> None:
    before, after = outcomes(base), outcomes(model)
    for label, old in before.items():
        low, high = share_change_interval(old, after[label])
        print(f"{label}: {old.sum()}, then {after[label].sum()} ({low:+.0%} to {high:+.0%})")


if __name__ == "__main__":
    main(*sys.argv[1:])
