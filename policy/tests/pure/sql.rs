use agent_trace_policy::sql::Dialect::{MySql, Postgres};
use agent_trace_policy::sql::{Dialect, Effect, Object, statements};
use proptest::prelude::*;

/// Each harm, as `Drop s.t`.
fn harms(text: &str, dialect: Dialect) -> String {
    let name = |object| match object {
        Object::Table { qualifier, name } => qualifier.map(|it| it + ".").unwrap_or_default() + &name,
        other => format!("{other:?}").replace('"', ""),
    };
    let effects = statements(text, dialect).into_iter().flat_map(|statement| statement.effects);
    let harm =
        |effect| if let Effect::Destroys(harm, it) = effect { Some(format!("{harm:?} {}", name(it))) } else { None };
    effects.filter_map(harm).collect::<Vec<_>>().join(", ")
}

#[test]
fn destructive_statements_are_found_with_what_they_destroy() {
    for (dialect, text, expected) in [
        (Postgres, r#"DROP TABLE IF EXISTS Posts, app."Users" CASCADE"#, "Drop posts, Drop app.Users"),
        (Postgres, "drop/**/schema public cascade; drop database app", "Drop Schema(public), Drop Database(app)"),
        (Postgres, "truncate only a, b restart identity", "Truncate a, Truncate b"),
        (Postgres, "select 1; delete from t -- where a = 1", "DeleteAll t"),
        (Postgres, r#"DELETE FROM "t" WHERE 1=1 RETURNING id"#, "DeleteAll t"),
        (Postgres, "update t set a = (select b from u where c), d = 'where'", "UpdateAll t"),
        (Postgres, "with gone as (delete from t returning *) select count(*) from gone", "DeleteAll t"),
        (Postgres, "with x as (select 1 where true) update t set a = 1", "UpdateAll t"),
        (Postgres, "explain (analyze, buffers) delete from t", "DeleteAll t"),
        (Postgres, "copy (delete from t returning *) to stdout", "DeleteAll t"),
        (Postgres, "copy t from stdin;\ndrop table u", "Drop u"),
        (Postgres, "alter table t add b int, drop column if exists a, drop constraint c", "DropColumn t"),
        (Postgres, "do $$ begin if true then drop table t; end if; end $$", "Drop t"),
        (Postgres, "do $$ begin for r in (select 1) loop execute 'drop table ' || r; end loop; end $$", "Drop Unknown"),
        (Postgres, "create function f() returns int begin atomic delete from a; end; delete from b", "DeleteAll b"),
        (Postgres, r"select '\'; drop table t", "Drop t"),
        (MySql, "DROP TABLE `Posts`; # x\n drop schema shop", "Drop Posts, Drop Database(shop)"),
        (MySql, "/*!40000 DROP DATABASE IF EXISTS `shop`*/", "Drop Database(shop)"),
        (MySql, "update low_priority a join shop.b on a.i = b.i set b.x = 1", "UpdateAll a, UpdateAll shop.b"),
        (Postgres, "merge into t a using (select 1) s on true when matched then delete", "DeleteAll t"),
        (Postgres, "merge into t using s on (1=1) when matched then update set a = 1", "UpdateAll t"),
        (MySql, "set statement max_statement_time=9, a=(1) for delete from t", "DeleteAll t"),
        (MySql, "create or replace table t (a int)", "Drop t"),
        (MySql, "execute immediate 'truncate t'", "Truncate t"),
        (MySql, "drop table t; select 'never closed", "Drop t"),
    ] {
        assert_eq!(harms(text, dialect), expected, "{text}");
    }
}

#[test]
fn the_same_words_elsewhere_are_harmless() {
    for (dialect, text) in [
        (Postgres, "delete from t where a = 1; update t set a = 1 from u where t.i = u.i"),
        (Postgres, "insert into t values ('; drop table t') /* /* drop table t; */ drop table t; */"),
        (Postgres, "insert into t values (1) on conflict (a) do update set a = 2"),
        (Postgres, "with x as (select 1) select * from t for update"),
        (Postgres, "explain delete from t; explain (analyze false) delete from t"),
        (Postgres, "create function f() returns void as $body$ delete from t; truncate t $body$ language sql"),
        (Postgres, "create rule r as on insert to t do (delete from u; delete from v)"),
        (Postgres, "create table u (a int references t on delete cascade); grant delete, truncate on t to x"),
        (Postgres, "drop index i; drop view v; alter table t alter a drop not null"),
        (Postgres, "do $$ begin update t set a = case when b then 1 else 2 end where c; end $$"),
        (Postgres, "do $$ begin execute 'delete from ' || t || ' where a'; end $$"),
        (Postgres, "prepare p as delete from t"),
        (Postgres, "merge into t using s on t.i = s.i when matched then delete"),
        (Postgres, "merge into t using s on true when matched and t.i = s.i then delete"),
        (MySql, r"select '\'; drop table t', truncate(1.5, 0); drop temporary table t"),
        (MySql, "create procedure p() begin if a then delete from t; end if; truncate t; end"),
        (MySql, "insert into t values (1) on duplicate key update a = 2; alter table t drop index i"),
    ] {
        assert_eq!(harms(text, dialect), "", "{text}");
    }
}

#[test]
fn long_text_reads_like_short_text() {
    let rows = "(1, 'é; drop table no'),\n".repeat(20_000);
    let cases = "when 1 then 2 ".repeat(20_000);
    let string = "drop table no; ".repeat(20_000);
    let text =
        format!("insert into t values {rows} ('{string}'); update t set a = case b {cases} end where c; drop table u");
    assert_eq!(harms(&text, Postgres), "Drop u");
}

#[test]
fn a_statement_is_shown_without_its_literals_or_comments() {
    let text = r#"update "Users" /* hunter2 */ set a = 'hunter2', b = f(4242, $x$hunter2$x$, E'hunter2', N'hunter2', x'4242')"#;
    assert_eq!(statements(text, Postgres)[0].masked, r#"update "Users" set a = ?, b = f (?, ?, ?, ?, ?)"#);
}

proptest! {
    #[test]
    fn no_text_panics(words in prop::collection::vec(
        "drop|table|delete|from|where|with|as|explain|analyze|do|execute|alter|create|prepare|copy|stdin|begin|end|[(),;.'\"`é\n]|\\$\\$|/\\*!|\\*/",
        0..14,
    )) {
        for dialect in [Postgres, MySql] {
            prop_assert!(statements(&words.join(" "), dialect).iter().all(|statement| !statement.effects.is_empty()));
        }
    }
}
