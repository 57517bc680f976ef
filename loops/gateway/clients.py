"""The settings that send each well-known client through the gateway, and those that would send it round.

This imports nothing of Django, since `exec` uses it on machines that have no console.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from rulings.law.tool_names import OWN_SERVER

KEY_VARIABLE = "OPENAI_API_KEY"
"""Arguments name this variable in place of the key, since anybody on a machine can list a command's arguments."""
MCP_CALL_SECONDS = 86_400  # A call may wait for a person.
CLAUDE_FAMILIES = ("fable", "opus", "sonnet", "haiku")

OTHER_PROVIDERS = "AZURE_OPENAI|CEREBRAS|DEEPSEEK|FIREWORKS|GEMINI|GOOGLE|GROQ|MISTRAL|OPENROUTER|TOGETHER|XAI"
BYPASS = re.compile(
    rf"""(ANTHROPIC|OPENAI|AZURE_OPENAI)_(\w+_)?(KEY|TOKEN|URL|BASE|ENDPOINT|SOCKET|HEADERS|PROFILE|ID)(_\w+)?
    | ({OTHER_PROVIDERS}|CODEX)_API_KEY | CODEX_ACCESS_TOKEN | AWS_BEARER_TOKEN_BEDROCK
    | CLAUDE_CODE_(OAUTH|API_KEY|HOST)_\w+ | CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC)\w*""",
    re.VERBOSE,
)
"""It matches the whole name of a variable that gives a client a key, an address or a provider of its own."""


@dataclass(frozen=True)
class Connection:
    """What a client must be told to use one loop's gateway."""

    url: str
    """It ends with `/gateway`."""
    key: str = field(repr=False)
    models: dict[str, str] = field(default_factory=dict)
    """The `model` of each listed definition by its name, in the loop's order: `{"default": "openai:gpt-6-luna"}`."""
    has_tools: bool = False
    codex_catalog: str = ""
    """The path of a file that holds a `direct_catalog`."""

    def models_of(self, provider: str) -> dict[str, str]:
        """Return this provider's name for each of its models, by the definition's name."""
        prefix = f"{provider}:"
        return {name: model.removeprefix(prefix) for name, model in self.models.items() if model.startswith(prefix)}


@dataclass(frozen=True)
class Settings:
    variables: dict[str, str]
    arguments: list[str] = field(default_factory=list)
    """They go straight after the program's name."""
    unset: tuple[str, ...] = ()


def openai_sdk(to: Connection) -> Settings:
    # The Agents SDK would send each trace to OpenAI itself, with this key.
    variables = {"OPENAI_BASE_URL": f"{to.url}/v1", "OPENAI_API_KEY": to.key, "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    if models := list(to.models_of("openai").values()):
        variables["OPENAI_DEFAULT_MODEL"] = models[0]  # For an agent of that SDK which names none.
    return Settings(variables)


def anthropic_sdk(to: Connection) -> Settings:
    return Settings({"ANTHROPIC_BASE_URL": to.url, "ANTHROPIC_API_KEY": to.key})


def claude_code(to: Connection) -> Settings:
    """Each family of Claude becomes the first listed model of that family, or else the first of all."""
    variables = {
        "ANTHROPIC_BASE_URL": to.url,
        "ANTHROPIC_AUTH_TOKEN": to.key,
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",  # Or a key, address or provider in its settings files would win.
    }
    if models := list(to.models_of("anthropic").values()):  # It tells what a model can do by the provider's name.
        variables["ANTHROPIC_MODEL"] = models[0]
        for family in CLAUDE_FAMILIES:
            chosen = next((model for model in models if family in model), models[0])
            variables[f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"] = chosen
        variables["ANTHROPIC_SMALL_FAST_MODEL"] = variables["ANTHROPIC_DEFAULT_HAIKU_MODEL"]
    arguments = []
    if to.has_tools:
        variables[KEY_VARIABLE] = to.key
        server = {"type": "http", "url": f"{to.url}/mcp", "headers": {"Authorization": f"Bearer ${{{KEY_VARIABLE}}}"}}
        # Without the `=`, the option would take the prompt for a second file.
        arguments.append(f"--mcp-config={json.dumps({'mcpServers': {OWN_SERVER: server}})}")
    return Settings(variables, arguments, unset=("ANTHROPIC_API_KEY",))  # It would ask whether to use that one.


def codex(to: Connection) -> Settings:
    """To most models that it knows, Codex offers one tool that runs JavaScript, which hides the commands from rulings.

    So it gets a catalog that says otherwise, or else the definition's name for the model, which it does not know.
    """
    provider = {
        "name": "Loopcourt",
        "base_url": f"{to.url}/v1",
        "env_key": KEY_VARIABLE,
        "wire_api": "responses",
        "supports_websockets": False,
    }
    config: dict[str, object] = {
        "model_provider": "loopcourt",
        "cli_auth_credentials_store": "ephemeral",  # Or with a saved sign-in it would wait on ChatGPT's servers.
        "web_search": "disabled",
        "features.fast_mode": False,  # A dearer tier.
    }
    config |= {f"model_providers.loopcourt.{name}": value for name, value in provider.items()}
    if models := to.models_of("openai"):
        config["model"] = next(iter(models.values() if to.codex_catalog else models))
    if to.codex_catalog:
        config["model_catalog_json"] = to.codex_catalog
    if to.has_tools:
        server = {"url": f"{to.url}/mcp", "bearer_token_env_var": KEY_VARIABLE, "tool_timeout_sec": MCP_CALL_SECONDS}
        server["required"] = True  # Or its first turn would not wait for the tools.
        config |= {f"mcp_servers.{OWN_SERVER}.{name}": value for name, value in server.items()}
    arguments = [
        word for name, value in config.items() for word in ("-c", f"{name}={json.dumps(value, ensure_ascii=False)}")
    ]
    return Settings({KEY_VARIABLE: to.key}, arguments)


def direct_catalog(bundled: bytes) -> str:
    """Return the output of `codex debug models --bundled`, with plain tool calls for every model."""
    return json.dumps({"models": [model | {"tool_mode": "direct"} for model in json.loads(bundled)["models"]]})


PROGRAMS: dict[str, Callable[[Connection], Settings]] = {"claude": claude_code, "codex": codex}


def variables_for_any(to: Connection) -> dict[str, str]:
    """Return the variables for a command that may start any of these clients."""
    variables = claude_code(to).variables | openai_sdk(to).variables | anthropic_sdk(to).variables
    del variables["ANTHROPIC_AUTH_TOKEN"]  # Anthropic's SDK complains if it finds two keys.
    return variables
