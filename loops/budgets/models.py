"""The ledger's tables."""

from secrets import token_hex

from django.db import models


class Spend(models.Model):
    """What one loop spent and holds reserved in a quarter of an hour.

    Midnight falls on a quarter hour in every zone, so any budget is a sum of these rows. A budget that is added or
    changed at noon therefore counts the morning too, with no counter to rebuild.
    """

    quarter = models.DateTimeField()
    lineage = models.TextField(help_text="The loop's name, after those of the loops that called it: `outer/inner`.")
    usd = models.BigIntegerField(default=0, help_text="In nano-dollars.")
    tokens = models.BigIntegerField(default=0)
    cached_tokens = models.BigIntegerField(default=0, help_text="Those of `tokens` that were read from a cache.")
    reserved_usd = models.BigIntegerField(default=0)
    reserved_tokens = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_spend_per_quarter", fields=["quarter", "lineage"]),
            models.CheckConstraint(
                name="nothing_is_released_twice", condition=models.Q(reserved_usd__gte=0, reserved_tokens__gte=0)
            ),
        ]

    def __str__(self) -> str:
        return f"{self.lineage} at {self.quarter}"


class Meter(models.Model):
    """All that has ever been reserved or overspent: one row, which only goes up.

    No budget can have lost more room than this has risen by, so one comparison with it can stand in for adding every
    budget up again. Its lock is the one under which money is reserved.
    """

    series = models.CharField(max_length=64, default=token_hex, help_text="Tells its readings from another meter's.")
    usd = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.CheckConstraint(name="one_meter", condition=models.Q(id=1))]

    def __str__(self) -> str:
        return self.series
