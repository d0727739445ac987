"""A real SMTP server on loopback, with the ways in which it goes wrong."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.postgres import free_port


class MailServer:
    """`refusal` is the reply that mail gets instead of being taken.

    `afterwards` is called once, when a mail has been taken and not yet answered. If it is true, the server hangs up.
    """

    def __init__(self):
        self.mails, self.refusal, self.afterwards = [], None, None
        self._controller = Controller(self, hostname="127.0.0.1", port=free_port(), ready_timeout=60)
        self.url = f"mailto://127.0.0.1:{self._controller.port}?from=monitor@example.test&to=oncall@example.test"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *exception):
        self._controller.stop()

    @property
    def subjects(self):
        return [str(mail["Subject"]) for mail in self.mails]

    async def handle_DATA(self, server, session, envelope):
        if self.refusal:
            return self.refusal
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        afterwards, self.afterwards = self.afterwards, None
        if afterwards and afterwards():
            server.transport.abort()
        return "250 OK"
