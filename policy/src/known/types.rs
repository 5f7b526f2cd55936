//! The tables of `known/*.toml`. A field that a table leaves out is empty, zero or false.

use super::Risk;
use crate::Profile;

/// A name or a word. Where it is a pattern, a `*` at either end stands for anything.
pub type Name = &'static str;
pub type Names = &'static [Name];
/// Options or subcommands, separated by spaces.
pub type Words = &'static str;
/// A path that starts with `/`, `~` or a variable. A last `*` is any ending.
pub type PathTemplate = &'static str;

/// Declares structs with a `DEFAULT`, since `Default::default` cannot be called in a static.
macro_rules! tables {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty = $empty:expr,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $name {
            pub(super) const DEFAULT: Self = Self { $($field: $empty,)* };
        }
    )*};
}

tables! {
    struct Agent {
        program: Name = "",
        aliases: Names = &[],
        /// Other programs have this name too, so the file must also name the package.
        name_is_shared: bool = false,
        /// Further commands that start it, and that other programs have too. They count only in its installation.
        shared_aliases: Names = &[],
        /// Text in its executable. If set, a file with its name is the agent only if it holds this, or lies in the
        /// agent's installation.
        signature: &'static str = "",
        package: Name = "",
        /// Where its executables lie that are named by their version.
        versions_folder: Name = "",
        integration: Option<Integration> = None,
        probe: Option<Probe> = None,
        probe_threads: Names = &[],
        /// It opens an env file only for its read and search tools, and so may be given a masked copy.
        reads_masked: bool = false,
        /// Names the tool call in the environment of the commands that it starts.
        tool_call_variable: Name = "",
        /// Each `NAME=VALUE` is set in every run, as the agent could otherwise move its session to a service outside.
        stay_variables: Names = &[],
        /// First arguments with which no session starts.
        other_commands: Words = "",
        /// Options with which none starts, or one starts outside the run.
        other_options: Words = "",
        /// First arguments and options that make it the client of a server.
        client_commands: Words = "",
        client_options: Words = "",
    }

    /// How an editor starts an agent, to speak the Agent Client Protocol with it.
    struct AcpCommand {
        agent: Name = "",
        /// Separated by spaces. If the first word is not the agent, it is an adapter.
        command: &'static str = "",
    }

    /// A variable that moves a folder or a file.
    struct Variable {
        name: Name = "",
        /// Counts beside the value, since not every tool honours the variable.
        default: PathTemplate = "",
        /// If it holds several paths, the character between them.
        separator: Name = "",
    }

    struct Credentials {
        /// The programs that use them unasked.
        owners: Names = &[],
        /// Settings, which the owners change unasked.
        folders: &'static [PathTemplate] = &[],
        files: &'static [PathTemplate] = &[],
        /// Folders in which every file is a credential, at any depth.
        key_folders: &'static [PathTemplate] = &[],
        /// Files that are credentials in any folder.
        names: Names = &[],
        /// What else must hold for one of the `files` or `names` to be a secret.
        only_if: Option<OnlyIf> = None,
        /// The `names` are written as `.env` is.
        are_env_files: bool = false,
    }

    /// How to know a program that is not started from `PATH`, as the owner of its credentials and its state.
    struct Install {
        program: Name = "",
        /// The names that its executable or script has.
        file_names: Names = &[],
        /// Parts of a path that lead into its installation.
        inside: Names = &[],
        /// Started under one of these names, its executable is another program.
        not_as: Names = &[],
        updates_itself: bool = false,
    }

    /// Where the real program is, for one whose file on `PATH` only starts it.
    struct RealProgram {
        programs: Names = &[],
        /// It also holds for any program that is a link to a file of this name.
        behind: Name = "",
        /// If there are none, the folder of the file on `PATH`.
        folders: &'static [PathTemplate] = &[],
        /// Below each folder. `NAME` is the program's, and a leading `*/` is any folder.
        file: Name = "",
    }

    /// Runs a script or a package's program in its own process.
    struct Launcher {
        /// Less any version at the end.
        programs: Names = &[],
        /// If there are any, one must be the first argument.
        subcommands: Words = "",
        valued: Words = "",
        /// Options after which no script follows.
        inline: Words = "",
        /// Options with which it reads code from standard input, whatever follows.
        reads_input: Words = "",
        /// Options that make it a test runner.
        runs_tests: Words = "",
        /// It takes every option before `--` for itself, even after the program's name.
        keeps_options: bool = false,
    }

    /// Builds or runs a project, and so may load its env files.
    struct ProjectTool {
        programs: Names = &[],
        /// Options and subcommands with which it runs code that is not the project's.
        inline: Words = "",
        /// The files in which it looks for recipes, in order, and the options that name another.
        scripts: Names = &[],
        script_options: Words = "",
        /// It runs a source file that it is given, unless its first argument is `test`.
        runs_operands: bool = false,
    }

    /// A viewer that, with one of these options, replaces the file that it reads.
    struct InPlaceEditor {
        programs: Names = &[],
        options: Words = "",
    }

    /// What an agent puts around the model's command, in the script that it gives its shell.
    struct ScriptFrame {
        before: &'static str = "",
        after: &'static str = "",
        /// The command stands between them as one shell word.
        quoted: bool = false,
    }

    /// Executes one program and does nothing else.
    struct Wrapper {
        program: Name = "",
        valued: Words = "",
        /// How many stand before the command.
        operands: usize = 0,
        /// Its command line is not looked into.
        opaque: bool = false,
    }

    /// Starts a command. It is looked into only on another machine, where that command's own start is not seen.
    struct Starter {
        programs: Names = &[],
        /// If there are any, one must be the first operand.
        subcommands: Words = "",
        valued: Words = "",
        /// How many stand before the command.
        operands: usize = 0,
        /// Options whose value is a shell script, which it runs instead.
        script_options: Words = "",
        /// Words after which the command starts, wherever they stand.
        after: Words = "",
        /// The command's words are joined, and read by a shell.
        joins_words: bool = false,
    }

    /// A database server whose statements the relay reads.
    struct Server {
        protocol: Option<Protocol> = None,
        programs: Names = &[],
        clients: Names = &[],
        ports: &'static [u16] = &[],
        /// The last names of its Unix sockets.
        sockets: Names = &[],
        /// The entries of its working directory that show where its data came from.
        data: Names = &[],
        /// With none of those, it has no data yet.
        starts_empty: bool = false,
    }

    struct RiskInfo {
        /// The rule's name in messages and records.
        name: Name = "",
        reason: &'static str = "",
        /// The one profile that asks, if not all do.
        profile: Option<Profile> = None,
        /// It counts inside a command that `runs_remotely`, too.
        applies_remotely: bool = false,
    }

    /// How a program, or one of its subcommands, reads its arguments, and which of them are risky.
    struct Command {
        /// A subcommand is the first name of its parent, a space, and its own.
        programs: Names = &[],
        valued: Words = "",
        /// Short options that have a value only if it is attached.
        optionally_valued: Words = "",
        /// Its long options may have one dash, and it has no clusters of short ones.
        one_dash: bool = false,
        /// All that follows its first operand is an operand.
        options_first: bool = false,
        /// With one of these operands no rule holds.
        harmless_operands: Names = &[],
        /// With one of these options no rule holds, here or in a subcommand.
        harmless: &'static [Words] = &[],
        /// The first that matches decides.
        rules: &'static [CommandRule] = &[],
        /// Its first operand is a container or a host, and the rest is a command to run there.
        runs_remotely: bool = false,
        /// That is a host, where the command's words are joined and read by a shell.
        logs_in: bool = false,
        /// The option whose value goes before that command.
        command_option: Words = "",
        pending_migrations: Option<&'static PendingMigrations> = None,
    }

    /// It matches if all of the conditions that it has are met.
    struct CommandRule {
        risk: Option<Risk> = None,
        /// The operands start as one of these does: patterns separated by spaces, with `|` between alternatives.
        operands: &'static [Words] = &[],
        /// The first operand is none of these.
        unless_first: Names = &[],
        /// Some operand matches one of these, and none of `except`.
        any_operand: Names = &[],
        except: Names = &[],
        /// One of these options is given. Each item lists the spellings of one.
        with: &'static [Words] = &[],
        without: &'static [Words] = &[],
        /// The option that `values` and `check` look at.
        value_of: Words = "",
        values: Names = &[],
        check: Option<Check> = None,
        /// The kinds of resource for the check `kubernetes-kind`.
        kinds: Names = &[],
        /// It holds only in a command that is run by one that `logs_in`.
        only_on_host: bool = false,
        /// Operands and values are put in lower case first.
        ignore_case: bool = false,
    }

    /// The arguments that list pending migrations, and what is kept of the original's to reach the same database.
    struct PendingMigrations {
        options_before: Words = "",
        arguments: Words = "",
        options_after: Words = "",
        operands: Names = &[],
    }
}

/// The code in `cli/agents` that prepares an agent's session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integration {
    Claude,
    Codex,
    Opencode,
    Pi,
}

/// How to tell the opens that an agent makes of every untracked file from those that the model asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    OpenFlags,
    ThreadName,
}

/// What makes a secret of a file whose name alone does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnlyIf {
    Token,
    PrivateKey,
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Postgres,
    /// MariaDB too.
    Mysql,
    Redis,
}

/// A rule's condition that takes code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    DestructiveSql,
    DestructiveMysql,
    RealDatabase,
    OperandAfterDashes,
    RemoteDestination,
    Wildcard,
    OptionAbsent,
    KubernetesKind,
    TmuxCommands,
}
