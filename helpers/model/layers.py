"""The parts of a model that vocabulary expansion touches, with their usual types."""

from typing import cast

from torch import Tensor, nn
lazy from transformers import PreTrainedModel

from helpers.errors import VocabError


def embedding_layer(model: PreTrainedModel) -> nn.Embedding:
    """The input embeddings, which Llama calls `embed_tokens`."""
    return cast(nn.Embedding, model.get_input_embeddings())


def lm_head(model: PreTrainedModel) -> nn.Linear:
    """The output embeddings, which Llama calls `lm_head`."""
    return cast(nn.Linear, model.get_output_embeddings())


def is_tied(model: PreTrainedModel) -> bool:
    """Whether one matrix serves as both the embedding matrix and the LM head."""
    return embedding_layer(model).weight is lm_head(model).weight


def context_length(model: PreTrainedModel, limit: int) -> int:
    """`limit`, or the model's context window if that is shorter."""
    own = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return min(limit, own or limit)


def vocabulary_parameters(model: PreTrainedModel) -> set[Tensor]:
    """The embedding matrix, and the LM head's weight and bias."""
    return {embedding_layer(model).weight, *lm_head(model).parameters()}


def language_parameters(model: PreTrainedModel) -> set[Tensor]:
    """All that training on text can change, which leaves out a vision or audio encoder."""
    text_only = model.config.get_text_config() is model.config
    return vocabulary_parameters(model) | set(
        (model if text_only else model.get_decoder()).parameters()
    )


def require_embeddings(model: PreTrainedModel, largest_id: int) -> None:
    if largest_id >= (rows := len(embedding_layer(model).weight)):
        raise VocabError(
            f"The tokenizer gives ids beyond the model's {rows} embeddings; expand it."
        )


def tokens_per_batch(rows: int) -> int:
    """How many tokens to score at once with an LM head of `rows` rows, to bound the logits."""
    return min(4096, (1 << 26) // rows)
