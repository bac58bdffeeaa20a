from ctsel.cli import options
from ctsel.cli.command import group
from ctsel.cli.output import finish
from ctsel.cli.preset import Preset, preset
from ctsel.running.cohort import Cohort
from ctsel.running.session import Session


def embed(
    cohort: Cohort = group(options.cohort),
    encoder: options.Encoder = None,
    weights: options.Weights = None,
    range: options.Range = "scan",
    defaults: Preset = group(preset),
    session: Session = group(options.session),
    show: options.Show = group(options.show),
) -> None:
    """Embed slices into the cache, so that later runs need no encoder."""
    from ctsel.pipeline.recipe import Recipe
    from ctsel.workflows.embed import embed

    recipe = Recipe.of(encoder=encoder or defaults.encoder, weights=weights, range=range)
    finish(embed(session, cohort, recipe.encoder, recipe.range), show)
