from .commands.fork import fork as fork
from .commands.inventory import check as check
from .commands.inventory import fetch as fetch
from .commands.progress import progress as progress
from .commands.stages import evaluate as evaluate
from .commands.stages import mine as mine
from .commands.stages import run as run
from .config.parameters import parameters as parameters
from .core.errors import UserError as UserError
from .forensics.finding import Finding as Finding
from .forensics.replay import replay as replay
from .forensics.table import findings as findings
from .forensics.table import pattern_rates as pattern_rates
from .runner.merge import merge as merge
from .runner.runtime import runtime as runtime
from .runner.selection import locate as locate
from .stats.comparison import compare as compare
from .stats.planning import plan as plan
from .stats.summary import summarize as summarize
from .stats.tradeoff import tradeoff as tradeoff
from .stats.tradeoff import wrapper_overhead as wrapper_overhead
from .tables.export import export as export
from .tables.load import load as load
from .tasks.swebench.dataset import grade_log as grade_log

__version__: str
