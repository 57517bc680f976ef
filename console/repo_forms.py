"""The form that connects a repository."""

from typing import Any

from django import forms
from pydantic import ValidationError

from console.schema_forms import Lines
from loops.repos.spec import RepoSpec


def _lines(rows: int = 2, **options: Any) -> Lines:
    return Lines(widget=forms.Textarea({"rows": rows, "class": "mono", "spellcheck": "false"}), **options)


class ConnectForm(forms.Form):
    name = forms.CharField(help_text="What loops and rulings will call it.")
    git = forms.CharField(label="Git address", help_text="A whole path on this machine, or an https or ssh address.")
    branch = forms.CharField(required=False, help_text="Where changes land. By default, its main branch.")
    setup = _lines(
        required=False, help_text="One command a line, to install what the checks need. They have the network."
    )
    checks = _lines(3, help_text="One command a line. Each must exit with 0. They have no network.")
    check_files = _lines(
        3,
        initial="\n".join(RepoSpec.model_fields["check_files"].default),
        help_text="Patterns as in .gitignore. A change to these files cannot make the checks pass.",
    )
    sandbox = _lines(
        label="Toolchain folders", required=False, help_text="Commands see /usr, and these read-only. One a line."
    )
    worker = forms.ChoiceField(
        required=False,
        choices=[("", "An agent, on the default model"), ("claude-code", "Claude Code"), ("codex", "Codex")],
    )
    github = forms.CharField(
        label="GitHub repository",
        required=False,
        help_text="As owner/name, for its issues, pull requests and checks. The token is the secret GITHUB_TOKEN.",
    )

    repo: RepoSpec

    def clean(self) -> None:
        try:
            self.repo = RepoSpec.model_validate(self.definition)
        except ValidationError as error:
            for fault in error.errors():
                field = str(fault["loc"][0])
                if field not in self.errors:
                    self.add_error(field, ADVICE.get(field) or fault["msg"].removeprefix("Value error, "))

    @property
    def definition(self) -> dict[str, Any]:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        if "setup" in given:
            given["setup"] = " &&\n".join(line.removesuffix("&&").strip() for line in given["setup"])
        if "sandbox" in given:
            given["sandbox"] = {"read": given["sandbox"]}
        if "github" in given:
            name = given["github"].removeprefix("https://github.com/").strip("/").removesuffix(".git")
            given["github"] = {"repository": name}
        return given


ADVICE = {"github": "Write it as owner/name.", "branch": "This is not the name of a branch."}
