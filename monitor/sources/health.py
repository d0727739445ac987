"""A source's health."""

from monitor.fetch.liveness import Liveness

Health = Liveness
