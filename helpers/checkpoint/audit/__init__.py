"""Check anyone's expanded checkpoint, without loading the model."""

from collections.abc import Iterator

from helpers.checkpoint.audit import rows, tokenizer
from helpers.checkpoint.audit.findings import Finding, Suspects, finding
from helpers.checkpoint.folder import Checkpoint
from helpers.checkpoint.record import RECORD, Expansion
from helpers.checkpoint.structure import ShapeMismatch, Structure, read_structure
from helpers.errors import VocabError
from helpers.folders import read_json
from helpers.names import Name
from helpers.tokens.layout import Layout
from helpers.tokens.vocabulary import IdCollision, Vocabulary

_ROLES = {"inputs": "input table", "head": "head", "bias": "head's bias"}


def audit(model: Name, base: Name | None = None) -> list[Finding]:
    """Faults first, then notes. `base` tells which tokens are new and what the old rows were."""
    checkpoint = Checkpoint.open(model)
    original = None if base is None else Checkpoint.open(base)
    findings: list[Finding] = []
    structure = _structure(checkpoint, findings)
    vocabulary = Vocabulary.of(checkpoint.folder)
    try:
        len(vocabulary)
    except IdCollision as error:
        return [*findings, finding("id-collision", str(error).partition(" To ")[0])]
    layout = _layout(checkpoint, vocabulary, original, findings)
    suspects = Suspects(vocabulary, layout)
    findings += tokenizer.check_files(checkpoint.folder, vocabulary)
    findings += tokenizer.check_tokens(suspects)
    if not checkpoint.native:
        findings += tokenizer.check_loader(checkpoint.folder, suspects)
        findings += tokenizer.check_special_ids(checkpoint, vocabulary)
    if structure:
        findings += _check_sizes(checkpoint, structure, suspects)
        findings += _check_tables(checkpoint, structure, suspects, original)
    return sorted(findings, key=lambda each: each.level)


def _structure(checkpoint: Checkpoint, findings: list[Finding]) -> Structure | None:
    """If the config is wrong, say so and go on with the size that the tensors have."""
    rows = None
    for attempt in range(2):
        try:
            return read_structure(checkpoint, rows)
        except ShapeMismatch as error:
            rows = error.rows
            if attempt == 0:
                findings.append(finding("config-size", f"{error.found}."))
    return None


def _layout(
    checkpoint: Checkpoint, vocabulary: Vocabulary, base: Checkpoint | None, findings: list[Finding]
) -> Layout | None:
    record = Expansion.read(checkpoint.folder)
    if record and record.layout.new_size > len(vocabulary):
        what = (
            f"{RECORD} counts {record.layout.new_size:,} tokens, the tokenizer {len(vocabulary):,}."
        )
        findings.append(finding("tokenizer-not-grown", what))
    if base is None:
        return record.layout if record and record.layout.new_size == len(vocabulary) else None
    old = Vocabulary.of(base.folder)
    len(old)  # a broken base is an error, not a finding
    try:
        layout = Layout.between(old, vocabulary)
    except VocabError as error:
        findings.append(finding("tokens-lost", str(error)))
        return None
    if moved := sum(before != after for before, after in enumerate(layout.old_to_new)):
        findings.append(finding("ids-moved", f"{moved:,} old tokens have new ids.", fault=False))
    return layout


def _check_sizes(
    checkpoint: Checkpoint, structure: Structure, suspects: Suspects
) -> Iterator[Finding]:
    sizes = f"The tokenizer has {len(suspects.vocabulary):,} tokens for {structure.rows:,} rows."
    if len(suspects.vocabulary) > structure.rows:
        yield finding("tokenizer-size", sizes)
    elif len(suspects.vocabulary) < structure.rows:
        yield finding("padding", sizes, fault=False)
    twin = checkpoint.folder / "params.json"
    if (
        twin.exists()
        and not checkpoint.native
        and read_json(twin).get("vocab_size") != structure.rows
    ):
        yield finding("stale-file", "params.json and its consolidated weights were not expanded.")


def _check_tables(
    checkpoint: Checkpoint, structure: Structure, suspects: Suspects, base: Checkpoint | None
) -> Iterator[Finding]:
    one_matrix = structure.tensors_tied(checkpoint)
    if structure.config_tied and not one_matrix:
        yield finding("tie", "The config ties the head, but two different matrices are stored.")
    elif not structure.config_tied and not structure.names["head"]:
        yield finding("tie", "The config does not tie the head, but no head is stored.")
    layout, before = suspects.layout, base and read_structure(base)
    if layout and before and not layout.new_ids and structure.rows > before.rows:
        what = f"The matrices grew by {structure.rows - before.rows:,} rows, the tokenizer by none."
        yield finding("tokenizer-not-grown", what, fault=not Expansion.read(checkpoint.folder))
    for role, label in _ROLES.items():
        if not (table := structure.table(checkpoint, role)):
            continue
        if role != "head" or not one_matrix:
            yield from rows.check_rows(table, label, suspects)
        if layout and base and before and (old := before.table(base, role)):
            if old.shape[1:] != table.shape[1:]:
                raise VocabError(
                    f"{base.folder} has another width, so it is not this model's base."
                )
            if role != "head" or not (one_matrix and before.tensors_tied(base)):
                yield from rows.check_old_rows(table, old, label, layout, suspects)
