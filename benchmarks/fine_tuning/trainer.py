"""The Trainer of `transformers`, in its own environment: trainer CASE ROWS LOG SAMPLING"""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import transformers

from benchmarks.fine_tuning.cases import BATCH_SIZE, CASES, LORA_ALPHA, LORA_RANK, Case, Rows
from benchmarks.speed.job import append_record


class LoggingTrainer(transformers.Trainer):
    """Logs each update's real tokens as the next one begins, which is when it is whole."""

    log_file: Path
    tokens: int | None = None

    def training_step(self, model: Any, inputs: dict[str, Any], *arguments: Any) -> Any:
        if self.tokens is not None:
            append_record(self.log_file, {"tokens": self.tokens})
        self.tokens = int(inputs["attention_mask"].sum())
        if model.config.is_encoder_decoder:
            self.tokens += int((inputs["labels"] >= 0).sum())
        return super().training_step(model, inputs, *arguments)


def _prepared(case: Case, rows: Rows) -> tuple[Any, list[dict[str, Any]], Any]:
    """Returns the model, the examples and their collator."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(case.model)
    if case.kind == "classifier":
        labels = sorted({row["label"] for row in rows})
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            case.model, num_labels=len(labels)
        )
        examples = [{**tokenizer(row["text"]), "label": labels.index(row["label"])} for row in rows]
        return model, examples, transformers.DataCollatorWithPadding(tokenizer)
    if case.kind == "transformer":
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(case.model)
        examples = [dict(tokenizer(row["source"], text_target=row["target"])) for row in rows]
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(case.model)
        tokenizer.pad_token = tokenizer.eos_token
        encoded = (tokenizer(row["text"] + tokenizer.eos_token) for row in rows)
        examples = [{**each, "labels": each["input_ids"]} for each in encoded]
    return model, examples, transformers.DataCollatorForSeq2Seq(tokenizer)


def main() -> None:
    name, rows_file, log_file, sampling = sys.argv[1:]
    case, rows = CASES[name], list(map(json.loads, Path(rows_file).read_text().splitlines()))
    model, examples, collator = _prepared(case, rows)
    if case.lora:
        options = {"r": LORA_RANK, "lora_alpha": LORA_ALPHA, "target_modules": "all-linear"}
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **options))
    arguments = transformers.TrainingArguments(
        output_dir=str(Path(log_file).parent),
        per_device_train_batch_size=BATCH_SIZE,
        train_sampling_strategy=sampling,
        save_strategy="no",
    )
    trainer = LoggingTrainer(model, arguments, collator, examples)
    trainer.log_file = Path(log_file)
    trainer.train()


if __name__ == "__main__":
    main()
