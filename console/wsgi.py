"""The entry point for a WSGI server. It serves the pages and the API. The gateway needs `console.asgi`."""

import os

from django.core.wsgi import get_wsgi_application

from console.processes.startup import open_console

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")

application = get_wsgi_application()
open_console()
