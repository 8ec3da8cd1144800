"""MLflow's server without its assistant, which would run shell commands for any user of the machine."""

from typing import Any

from mlflow.server.fastapi_app import app as mlflow_app
from starlette.responses import PlainTextResponse


def create_app() -> Any:
    return _without_assistant


async def _without_assistant(scope: dict[str, Any], receive: Any, send: Any) -> None:
    is_assistant = "/mlflow/assistant" in scope.get("path", "")
    await (PlainTextResponse("fusionkit turns the assistant off", 404) if is_assistant else mlflow_app)(
        scope, receive, send
    )
