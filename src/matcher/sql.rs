//! Whether SQL only reads, in whichever of PostgreSQL, MySQL and SQLite it runs.
//!
//! Only the text is judged. What a view, or a function or operator that the database redefines, does is out of sight.

use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex::Regex;
use sqlparser::ast::{
    BinaryOperator, Expr, InTarget, ObjectName, Query, Select, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

const MAX_BYTES: usize = 8192;
const MAX_BRACKETS: usize = 8;
const MAX_RECURSION: usize = 24;

/// Joins nest without brackets, and the parser does not count them against its limit.
const MAX_JOINS: usize = 16;

const FUNCTIONS: &str = "abs age array_agg array_length avg bool_and bool_or ceiling char_length coalesce concat \
    concat_ws count current_database current_date current_schema current_time current_timestamp current_user database \
    date date_add date_format date_part date_sub date_trunc datediff datetime day dense_rank first_value greatest \
    group_concat if ifnull iif instr json_agg json_array_length json_build_object json_extract json_object jsonb_agg \
    julianday lag last_value lead least left length lower lpad ltrim max min mod month now ntile nullif \
    percentile_cont power rank replace right round row_number rpad rtrim split_part sqrt stddev strftime string_agg \
    sum time to_char to_date typeof upper version year";

const TABLE_FUNCTIONS: &str = "generate_series json_array_elements json_each json_tree jsonb_array_elements jsonb_each \
    pragma_foreign_key_list pragma_index_list pragma_table_info";

/// The quotes and comments that all three databases start and end at the same place, given no backslash.
static QUOTED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"'[^']*'|"[^"]*"|`[A-Za-z0-9_]+`|(?:^|[ \t\n])(?:-- [^\n]*|/\* [^*/]*\*/)"#).ok());

pub(super) fn only_reads(text: &str) -> bool {
    if text.len() > MAX_BYTES || !splits_one_way(text) || names_a_pragma(text) {
        return false;
    }
    // The tokens are the same everywhere, so a dialect that cannot parse them hides nothing from one that can.
    let dialects: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &SQLiteDialect {}];
    let mut readings = dialects.into_iter().filter_map(|dialect| parse(dialect, text)).peekable();
    readings.peek().is_some() && readings.all(|statements| statements.visit(&mut Reader::default()).is_continue())
}

/// Whether the databases agree on what is code, and that code is shallow enough to parse.
fn splits_one_way(text: &str) -> bool {
    let text = text.replace("\r\n", "\n");
    let Some(code) = QUOTED.as_ref().map(|quoted| quoted.replace_all(&text, " ")) else { return false };
    let mut depths = code.chars().scan(0_usize, |depth, c| {
        *depth = (*depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        Some(*depth)
    });
    !text.contains(|c: char| c == '\\' || (c.is_control() && c != '\n' && c != '\t'))
        && !code.contains("--")
        && !code.contains("/*")
        && code.replace("::", " ").chars().all(|c| c.is_ascii_alphanumeric() || " \t\n_.,;()*/%+-<>=!|&~?".contains(c))
        && code.to_ascii_lowercase().matches("join").count() <= MAX_JOINS
        && depths.all(|depth| depth <= MAX_BRACKETS)
}

/// SQLite runs a pragma that is named as a table, even in a string, and `pragma_optimize` writes.
fn names_a_pragma(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.any(|word| word.starts_with("pragma_") && !TABLE_FUNCTIONS.split(' ').any(|listed| listed == word))
}

fn parse(dialect: &dyn Dialect, text: &str) -> Option<Vec<Statement>> {
    let mut parser = Parser::new(dialect).with_recursion_limit(MAX_RECURSION).try_with_sql(text).ok()?;
    let statements = parser.parse_statements().ok()?;
    // The parser stops without complaint at a stray `END`.
    (!statements.is_empty() && parser.peek_token().token == Token::EOF).then_some(statements)
}

/// Stops at the first node that is not known to be harmless.
#[derive(Default)]
struct Reader {
    table_function: bool,
    qualified_column: bool,
}

impl Visitor for Reader {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        use Statement::*;
        // The statement inside an `EXPLAIN` comes through here too.
        require(matches!(
            statement,
            Query(_) | Explain { .. } | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. }
        ))
    }

    fn post_visit_statement(&mut self, _: &Statement) -> ControlFlow<()> {
        // PostgreSQL reads `n.pg_sleep` as `pg_sleep(n)` when `n` is a table function's value.
        require(!(self.table_function && self.qualified_column))
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let mut bodies = vec![&*query.body];
        while let Some(body) = bodies.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => bodies.extend([&**left, &**right]),
                other => require(matches!(other, SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_)))?,
            }
        }
        require(query.locks.is_empty() && query.for_clause.is_none())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        require(select.into.is_none() && select.lateral_views.is_empty())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        match table {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => require(false),
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                self.table_function = true;
                require(is_listed(name, TABLE_FUNCTIONS))
            }
            TableFactor::Table { with_hints, .. } => require(with_hints.is_empty()),
            other => require(matches!(other, TableFactor::Derived { .. } | TableFactor::NestedJoin { .. })),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        use Expr::*;
        self.qualified_column |= matches!(expr, CompoundIdentifier(_));
        require(match expr {
            Function(function) => is_listed(&function.name, FUNCTIONS),
            BinaryOp { op, .. } | AnyOp { compare_op: op, .. } | AllOp { compare_op: op, .. } => !matches!(
                op,
                BinaryOperator::Assignment | BinaryOperator::Custom(_) | BinaryOperator::PGCustomBinaryOperator(_)
            ),
            In { target, .. } => matches!(target, InTarget::List { .. } | InTarget::Subquery { .. }),
            Identifier(_) | CompoundIdentifier(_) | Value(_) | TypedString(_) | Interval(_) | Tuple(_) => true,
            IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => true,
            IsDistinctFrom(..) | IsNotDistinctFrom(..) | Between { .. } | Like { .. } | ILike { .. } => true,
            Nested(_) | UnaryOp { .. } | Case { .. } | Exists { .. } | Subquery(_) | Rollup(_) | Cube(_) => true,
            Cast { .. } | Collate { .. } | AtTimeZone { .. } | Extract { .. } | Ceil { .. } | Floor { .. } => true,
            Position { .. } | Substring { .. } | Trim { .. } => true,
            _ => false,
        })
    }
}

fn require(holds: bool) -> ControlFlow<()> {
    if holds { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

/// A name with quotes or a schema is never listed, since it may be someone's own function.
fn is_listed(name: &ObjectName, list: &str) -> bool {
    let name = name.to_string();
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: bool) {
        assert_eq!(only_reads(text), expected, "{text}");
    }

    #[test]
    fn every_statement_must_read() {
        check("SELECT 1; SELECT 2;", true);
        check("SELECT 1; DROP TABLE t", false);
        check("SELECT 1 END; DROP TABLE t", false);
        check(";", false);
        check("EXPLAIN ANALYZE SELECT * FROM t", true);
        check("EXPLAIN ANALYZE DELETE FROM t", false);
        check("SHOW TABLES", true);
        check("SHOW TABLES WHERE sleep(9)", false);
        check("DESCRIBE t", true);
        check("PRAGMA user_version = 1", false);
    }

    #[test]
    fn a_query_can_write() {
        check("WITH a AS (SELECT * FROM t) SELECT * FROM a", true);
        check("WITH a AS (DELETE FROM t RETURNING *) SELECT * FROM a", false);
        check("WITH a AS (SELECT 1) INSERT INTO t SELECT * FROM a", false);
        check("SELECT a FROM t UNION SELECT a FROM u", true);
        check("SELECT a INTO v FROM t UNION SELECT a FROM u", false);
        check("SELECT a FROM t INTO OUTFILE 'f'", false);
        check("SELECT * FROM (SELECT * FROM t) s", true);
        check("SELECT * FROM (SELECT * FROM t FOR UPDATE) s", false);
        check("SELECT * FROM t LOCK IN SHARE MODE", false);
        check("SELECT a = 1", true);
        check("SELECT @a := 1", false);
    }

    #[test]
    fn only_listed_functions_are_called() {
        check("SELECT u.a, COUNT(*) FROM u JOIN t ON t.a = u.a WHERE b IN (1, ?) GROUP BY 1 LIMIT 5", true);
        check("SELECT a::text FROM t ORDER BY lower(a)", true);
        check("SELECT a::text FROM t ORDER BY lower(nextval('s'))", false);
        check("SELECT mine.lower(a) FROM t", false);
        check("SELECT \"LOWER\"(a) FROM t", false);
        check("SELECT a IN (SELECT 1)", true);
        check("SELECT a IN mine(1)", false);
        check("SELECT n FROM generate_series(1, 9) n", true);
        check("SELECT n.pg_sleep FROM generate_series(1, 9) n", false);
        check("SELECT (9).pg_sleep", false);
        check("SELECT * FROM t, LATERAL pg_sleep(a)", false);
        check("SELECT * FROM pragma_table_info('t')", true);
        check("SELECT * FROM 'pragma_optimize'", false);
    }

    #[test]
    fn text_that_databases_split_differently_is_refused() {
        check("SELECT 'it''s; DROP TABLE t -- é'", true);
        check(r"SELECT 'a\'; DROP TABLE t -- '", false);
        check("SELECT 1 -- it's one\r\n", true);
        check("SELECT 1 -- one\r; DROP TABLE t", false);
        check("SELECT 1 --sleep(9)", false);
        check("SELECT 1 # 2", false);
        check("SELECT 1 /* one */", true);
        check("SELECT 1 /*! , sleep(9) */", false);
        check("SELECT 1 /* /* */ ; DROP TABLE t; /* */ */", false);
        check("SELECT `a` FROM \"my table\"", true);
        check("SELECT `a; DROP TABLE t; b`", false);
        check("SELECT [a; DROP TABLE t; b]", false);
        check("SELECT $$; DROP TABLE t; $$", false);
    }

    #[test]
    fn length_and_nesting_are_capped() {
        check(&format!("SELECT {}1{}", "(".repeat(8), ")".repeat(8)), true);
        check(&format!("SELECT {}1{}", "(".repeat(9), ")".repeat(9)), false);
        check(&format!("SELECT 1{}", "+1".repeat(4000)), true);
        check(&format!("SELECT 1{}", "+1".repeat(4100)), false);
        check(&format!("SELECT * FROM t{}", " JOIN t".repeat(16)), true);
        check(&format!("SELECT * FROM t{}", " JOIN t".repeat(1000)), false);
        check(&format!("SELECT {}1", "NOT ".repeat(2000)), false);
    }
}
