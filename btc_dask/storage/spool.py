"""Bytes whose size was not known beforehand. A large body waits on disk, so that many can be under way."""

import tempfile


class Spool(tempfile.SpooledTemporaryFile[bytes]):
    IN_MEMORY = 2**20

    def __init__(self) -> None:
        super().__init__(self.IN_MEMORY)

    def taken(self) -> bytes:
        with self:
            self.seek(0)
            return self.read()

    def __del__(self) -> None:
        """A download that fails is simply dropped."""
        self.close()
