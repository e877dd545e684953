"""The family of table models."""

from fastpgm.core.family import Family
from fastpgm.cutset.clusters import naive_bayes_clusters
from fastpgm.cutset.encoding import Columns
from fastpgm.cutset.queries import TableQueries

TABLES = Family("table", Columns, TableQueries, naive_bayes_clusters)
