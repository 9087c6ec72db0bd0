"""Expand a language model's vocabulary. docs/api.md describes each public name.

A lazy import happens when its name is first used, so `vocabx --help` does not wait for torch.
"""

lazy from helpers.checkpoint.audit.findings import Finding
lazy from helpers.checkpoint.in_memory import expand_model
lazy from helpers.checkpoint.record import Expansion
lazy from helpers.data.corpus import Corpus
lazy from helpers.data.subsets import sample
lazy from helpers.errors import VocabError
lazy from helpers.evaluation.bits_per_byte import bits_per_byte
lazy from helpers.evaluation.eval_set import EvalSet
lazy from helpers.evaluation.fertility import TokenCount, count_tokens
lazy from helpers.evaluation.results import Change, Evaluation, Report, Scores, TaskScore
lazy from helpers.files.hub import model_folder
lazy from helpers.initializers.calibrated.budget import Budget
lazy from helpers.initializers.calibrated.initializer import Calibrated
lazy from helpers.initializers.interface import NewRows, OldRows
lazy from helpers.initializers.registry import INITIALIZERS
lazy from helpers.model.device import Hardware
lazy from helpers.model.generation import generate
lazy from helpers.model.loading import load_model
lazy from helpers.steps.audit import audit
lazy from helpers.steps.dry_run import estimate_run, estimate_training
lazy from helpers.steps.estimate import Estimate
lazy from helpers.steps.evaluate import evaluate
lazy from helpers.steps.expand import expand_checkpoint
lazy from helpers.steps.export import export_gguf
lazy from helpers.steps.mistral import extend_mistral
lazy from helpers.steps.run import run
lazy from helpers.steps.tokenizer import write_tokenizer
lazy from helpers.steps.train import train_checkpoint
lazy from helpers.tokens.grow import Growth, changed_share, grow_tokenizer
lazy from helpers.tokens.layout import Layout
lazy from helpers.tokens.loading import load_tokenizer
lazy from helpers.tokens.packing import pack
lazy from helpers.tokens.summary import TokenizerSummary
lazy from helpers.tokens.vocabulary import Vocabulary
lazy from helpers.training.plan import Plan
lazy from helpers.training.record import TrainingRecord
lazy from helpers.training.stages import Batches, Stage
lazy from helpers.training.trainer import StageLog, train_stages

__all__ = [
    "INITIALIZERS",
    "Batches",
    "Budget",
    "Calibrated",
    "Change",
    "Corpus",
    "Estimate",
    "EvalSet",
    "Evaluation",
    "Expansion",
    "Finding",
    "Growth",
    "Hardware",
    "Layout",
    "NewRows",
    "OldRows",
    "Plan",
    "Report",
    "Scores",
    "Stage",
    "StageLog",
    "TaskScore",
    "TokenCount",
    "TokenizerSummary",
    "TrainingRecord",
    "VocabError",
    "Vocabulary",
    "audit",
    "bits_per_byte",
    "changed_share",
    "count_tokens",
    "estimate_run",
    "estimate_training",
    "evaluate",
    "expand_checkpoint",
    "expand_model",
    "export_gguf",
    "extend_mistral",
    "generate",
    "grow_tokenizer",
    "load_model",
    "load_tokenizer",
    "model_folder",
    "pack",
    "run",
    "sample",
    "train_checkpoint",
    "train_stages",
    "write_tokenizer",
]
