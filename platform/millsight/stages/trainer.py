"""Ray Train's trainer, made to stop on Ctrl-C as any other command does. Import it only after ``cluster.connect``."""

import signal
from contextlib import suppress
from typing import Any

from ray.train.torch import TorchTrainer


class Trainer(TorchTrainer):
    def fit(self) -> Any:
        """Ray Train leaves its own Ctrl-C handler in place when it is done."""
        handler = signal.getsignal(signal.SIGINT)
        try:
            return super().fit()
        finally:
            if signal.getsignal(signal.SIGINT) is not handler:
                signal.signal(signal.SIGINT, handler)

    def _register_sigint_handler(self, controller: Any) -> None:
        """That handler aborts the run and exits, which inside ``ray.get`` ends the whole process with status 1."""
        super()._register_sigint_handler(controller)  # type: ignore[misc]
        abort: Any = signal.getsignal(signal.SIGINT)

        def interrupt(*arguments: object) -> None:
            with suppress(SystemExit):
                abort(*arguments)
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, interrupt)
