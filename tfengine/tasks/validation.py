"""Refusing the settings that a kind of task cannot use."""

from tfengine.core.errors import UsageError
from tfengine.tasks.task import Task, TaskSettings


def check_settings(task: Task, settings: TaskSettings) -> None:
    key, _, data, _, objective, decode, train = settings
    if objective.type not in task.objectives:
        raise UsageError(
            f"{key}objective.type is {objective.type}, which cannot learn the field {task.target}. "
            f"Set it to {' or '.join(task.objectives)}."
        )
    tokenizer = (data.tokenizers or {}).get(task.inputs[0], data.tokenizer)
    _check_tokenizers_are_the_models(settings)
    if tokenizer and tokenizer.type not in (*task.tokenizers, "pretrained"):
        raise UsageError(
            f"{key}data: this model reads whole words, so set the tokenizer to "
            f"{' or '.join(task.tokenizers)}."
        )
    if tokenizer and tokenizer.split_punctuation and not task.splits_words:
        raise UsageError(f"{key}data: this model's words are given. Remove split_punctuation.")
    if data.tokenizers and task.needs_shared_vocabulary:
        raise UsageError(f"{key}data.tokenizers: this model has one vocabulary. Set tokenizer.")
    if data.too_long == "truncate" and not task.can_truncate:
        raise UsageError(
            f"{key}data.too_long: this model's examples cannot be cut. Set it to drop."
        )
    if objective.attention_penalty and task.reads_frames:
        raise UsageError(f"{key}objective.attention_penalty needs the field source. Remove it.")
    if data.skip_labels and task.target != "label":
        raise UsageError(f"{key}data.skip_labels needs the field label. Remove it.")
    if decode.method not in task.decode_methods:
        raise UsageError(f"decode.method: this model takes {' or '.join(task.decode_methods)}.")
    if data.window != getattr(task, "window", None):
        raise UsageError(f"{key}data.window is for a language_model of `text`. Remove it.")
    if data.prototypes and not task.pair:
        raise UsageError(f"{key}data.prototypes is for an editor with the field text. Remove it.")
    if decode.edit == "given" and len(task.served_inputs(decode)) == len(task.inputs):
        raise UsageError("decode.edit is for an editor. Remove it.")
    if train.prelude_steps and not task.prelude:
        raise UsageError(
            "train.prelude_steps is for a model that trains a retriever first. Remove it."
        )
    task.validate(settings)


def _check_tokenizers_are_the_models(settings: TaskSettings) -> None:
    key, data = f"{settings.key}data", settings.data
    stated = [*filter(None, [data.tokenizer]), *(data.tokenizers or {}).values()]
    is_published = [each.type == "pretrained" for each in stated]
    if not getattr(settings.model, "pretrained", None):
        if any(is_published):
            raise UsageError(f"{key}: the tokenizer `pretrained` needs model.pretrained. Add that.")
    elif data.tokenizers or not all(is_published):
        raise UsageError(
            f"{key}.tokenizer{'s' if data.tokenizers else ''}: a published model understands only "
            "its own tokenizer. Remove the key."
        )
