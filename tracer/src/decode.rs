//! Turns a trapped call's registers and memory into a [`Request`].

use nix::errno::Errno;

use crate::backend::Trap;
use crate::memory::{Memory, little_endian};
use crate::request::{Base, Last, PathArg, Request};
use crate::table::{
    Abi, CHANGING_OPEN_FLAGS, DELETE_SUBVOLUME, Form, HARMLESS_OPEN_FLAGS, Operation, SOCKETCALL_BIND,
    SOCKETCALL_CONNECT, SOCKETCALL_LISTEN,
};
use crate::{socket, users};

const PATH_MAX: usize = libc::PATH_MAX as usize;
const XATTR_NAME_LIMIT: usize = 256;
const XATTR_SIZE_LIMIT: usize = 65536;
const PERMISSION_BITS: u32 = 0o7777;

pub(crate) enum Decoded {
    /// `open_flags` are those of an open, and otherwise 0.
    Hold {
        request: Request,
        open_flags: i32,
    },
    Release,
    /// The arguments are such that the kernel would give this error. Giving it here leaves no room for a surprise.
    Fail(i32),
}

pub(crate) fn decode(trap: &Trap, operation: Operation, form: Form, trap_reads: bool) -> Decoded {
    let _ids = users::borrow_ids(trap.thread);
    let mut decoder = Decoder { trap, memory: Memory(trap.thread), form, next: 0, trap_reads, open_flags: None };
    let request = match decoder.request(operation) {
        Ok(Some(request)) => request,
        Ok(None) => return Decoded::Release,
        Err(error @ (Errno::EFAULT | Errno::ENAMETOOLONG | Errno::ENOENT | Errno::E2BIG | Errno::ERANGE)) => {
            return Decoded::Fail(error as i32);
        }
        Err(error) => Request::Unreadable {
            changes: decoder.open_flags.is_none_or(open_changes),
            why: format!(
                "cannot read the memory of process {}: {}{}",
                trap.thread,
                error.desc(),
                users::advice(trap.thread)
            ),
        },
    };
    Decoded::Hold { request, open_flags: decoder.open_flags.unwrap_or(0) }
}

fn open_changes(flags: i32) -> bool {
    CHANGING_OPEN_FLAGS.iter().any(|flag| flags & flag != 0)
}

/// A file operand whose path has not been read yet.
#[derive(Clone, Copy)]
struct Operand {
    base: Base,
    /// `None` if the call takes a descriptor alone.
    address: Option<u64>,
}

/// Takes the call's arguments in order.
struct Decoder<'a> {
    trap: &'a Trap,
    memory: Memory,
    form: Form,
    next: usize,
    trap_reads: bool,
    open_flags: Option<i32>,
}

impl Decoder<'_> {
    fn request(&mut self, operation: Operation) -> Result<Option<Request>, Errno> {
        let narrow = self.trap.abi == Abi::I386;
        Ok(Some(match operation {
            Operation::Open => {
                let (operand, flags, mode) = (self.operand(), self.word() as i32, self.mode());
                return self.open(operand, flags, mode, 0);
            }
            Operation::Creat => {
                let (operand, mode) = (self.operand(), self.mode());
                return self.open(operand, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, mode, 0);
            }
            Operation::OpenHow => return self.open_how(),
            Operation::Truncate => {
                let (path, length) = (self.file()?, self.word());
                Request::Truncate { path, length: if narrow { i64::from(length as i32) } else { length as i64 } }
            }
            Operation::Truncate64 => {
                Request::Truncate { path: self.file()?, length: (self.word() | self.word() << 32) as i64 }
            }
            Operation::UnlinkOrRmdir if self.trap.args[2] as i32 & libc::AT_REMOVEDIR != 0 => self.rmdir()?,
            Operation::Rmdir => self.rmdir()?,
            Operation::Unlink | Operation::UnlinkOrRmdir => {
                Request::Unlink { path: self.entry(Last::Entry(libc::EISDIR))? }
            }
            Operation::Rename => self.rename(0)?,
            Operation::RenameWithFlags => self.rename(self.trap.args[4] as u32)?,
            Operation::Link => self.link()?,
            Operation::Symlink => {
                let _content = self.word();
                Request::Symlink { path: self.entry(Last::NEW_ENTRY)? }
            }
            Operation::Mkdir => Request::Mkdir { path: self.entry(Last::NEW_ENTRY)?, mode: self.mode() },
            Operation::Mknod => {
                let (path, mode) = (self.entry(Last::NEW_ENTRY)?, u32::from(self.word() as u16));
                Request::Mknod { path, mode: if mode & libc::S_IFMT == 0 { mode | libc::S_IFREG } else { mode } }
            }
            Operation::Chmod => Request::Chmod { path: self.file()?, mode: self.mode() },
            Operation::Chown | Operation::Chown16 => {
                let unchanged = if narrow && operation == Operation::Chown16 { u16::MAX.into() } else { u32::MAX };
                let id = |word: u64| Some(word as u32 & unchanged).filter(|&id| id != unchanged);
                Request::Chown { path: self.file()?, uid: id(self.word()), gid: id(self.word()) }
            }
            Operation::SetXattr | Operation::SetXattrArgs | Operation::RemoveXattr => self.xattr(operation)?,
            Operation::Times => Request::Times { path: self.timed_file()? },
            Operation::Exec => {
                let (path, argv) = (self.file()?, self.word());
                Request::Exec { path, argv: self.memory.argv(argv, self.trap.abi.pointer_size())? }
            }
            Operation::Bind => return self.bind(self.trap.args[1], self.trap.args[2]),
            Operation::Listen => return Ok(socket::listen_request(self.trap.thread, self.word() as i32)),
            Operation::Connect => return self.connect(self.trap.args[0], self.trap.args[1], self.trap.args[2]),
            Operation::Socketcall => return self.socketcall(),
            Operation::Ioctl if DELETE_SUBVOLUME.contains(&(self.trap.args[1] as i32)) => Request::Unreadable {
                changes: true,
                why: "the files of a btrfs subvolume that is deleted whole cannot be kept; delete it with `rm -r`"
                    .into(),
            },
            Operation::Ioctl => return Ok(None),
            Operation::Sync => Request::Sync,
            Operation::SyncWith(argument, flags) => {
                return Ok(flags
                    .iter()
                    .any(|flag| self.trap.args[argument] as i32 & flag != 0)
                    .then_some(Request::Sync));
            }
        }))
    }

    fn word(&mut self) -> u64 {
        self.next += 1;
        self.trap.args[self.next - 1]
    }

    fn mode(&mut self) -> u32 {
        self.word() as u32 & PERMISSION_BITS
    }

    fn at_flags(&self) -> i32 {
        if let Form::AtFlags(index) = self.form { self.trap.args[index] as i32 } else { 0 }
    }

    fn operand(&mut self) -> Operand {
        match self.form {
            Form::Path | Form::LinkPath => Operand { base: Base::Cwd, address: Some(self.word()) },
            Form::Descriptor => Operand { base: Base::Descriptor(self.word() as i32), address: None },
            Form::At | Form::AtFlags(_) => {
                let folder = self.word() as i32;
                let base = if folder == libc::AT_FDCWD { Base::Cwd } else { Base::Descriptor(folder) };
                Operand { base, address: Some(self.word()) }
            }
        }
    }

    fn path(&self, operand: Operand, last: Last, may_be_empty: bool) -> Result<PathArg, Errno> {
        let bytes = match operand.address {
            None => return Ok(PathArg::new(operand.base, Vec::new(), last)),
            Some(0) if may_be_empty => Vec::new(),
            Some(address) => self.memory.string(address, PATH_MAX)?,
        };
        if bytes.is_empty() && !may_be_empty { Err(Errno::ENOENT) } else { Ok(PathArg::new(operand.base, bytes, last)) }
    }

    /// The next operand, as a name to add or remove.
    fn entry(&mut self, last: Last) -> Result<PathArg, Errno> {
        let operand = self.operand();
        self.path(operand, last, false)
    }

    /// The next operand, as a file to act on.
    fn file(&mut self) -> Result<PathArg, Errno> {
        let (operand, flags) = (self.operand(), self.at_flags());
        let follows = self.form != Form::LinkPath && flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        self.path(operand, if follows { Last::Follow } else { Last::NoFollow }, flags & libc::AT_EMPTY_PATH != 0)
    }

    /// `futimens` is `utimensat` with a null path.
    fn timed_file(&mut self) -> Result<PathArg, Errno> {
        let [folder, path, ..] = self.trap.args;
        if self.form != Form::Path && path == 0 && folder as i32 != libc::AT_FDCWD {
            self.form = Form::Descriptor;
        }
        self.file()
    }

    fn open(&mut self, operand: Operand, flags: i32, mode: u32, resolve: u64) -> Result<Option<Request>, Errno> {
        if flags & HARMLESS_OPEN_FLAGS != 0 || !(self.trap_reads || open_changes(flags)) {
            return Ok(None);
        }
        self.open_flags = Some(flags);
        let has = |flag: i32| flags & flag != 0;
        let exclusive = has(libc::O_CREAT) && has(libc::O_EXCL);
        let last = match (exclusive, has(libc::O_NOFOLLOW)) {
            (true, _) => Last::NEW_ENTRY,
            (false, true) => Last::RejectSymlink,
            (false, false) => Last::Follow,
        };
        Ok(Some(Request::Open {
            path: PathArg { resolve, ..self.path(operand, last, false)? },
            read: flags & libc::O_ACCMODE != libc::O_WRONLY,
            write: flags & libc::O_ACCMODE != libc::O_RDONLY,
            create: has(libc::O_CREAT),
            exclusive,
            truncate: has(libc::O_TRUNC),
            append: has(libc::O_APPEND),
            mode,
        }))
    }

    fn open_how(&mut self) -> Result<Option<Request>, Errno> {
        let (operand, address, size) = (self.operand(), self.word(), self.word());
        if size < 24 {
            return Ok(None);
        }
        let how: [u8; 24] = self.memory.array(address)?;
        let [flags, mode, resolve] = [0, 8, 16].map(|offset| little_endian(&how[offset..offset + 8]));
        self.open(operand, flags as i32, mode as u32 & PERMISSION_BITS, resolve)
    }

    fn rmdir(&mut self) -> Result<Request, Errno> {
        Ok(Request::Rmdir { path: self.entry(Last::Entry(libc::EINVAL))? })
    }

    fn rename(&mut self, flags: u32) -> Result<Request, Errno> {
        Ok(Request::Rename {
            from: self.entry(Last::Entry(libc::EBUSY))?,
            to: self.entry(Last::Entry(libc::EBUSY))?,
            exchange: flags & libc::RENAME_EXCHANGE != 0,
            no_replace: flags & libc::RENAME_NOREPLACE != 0,
        })
    }

    fn link(&mut self) -> Result<Request, Errno> {
        let (source, flags) = (self.operand(), self.at_flags());
        let last = if flags & libc::AT_SYMLINK_FOLLOW != 0 { Last::Follow } else { Last::NoFollow };
        Ok(Request::Link {
            from: self.path(source, last, flags & libc::AT_EMPTY_PATH != 0)?,
            to: self.entry(Last::NEW_ENTRY)?,
        })
    }

    fn xattr(&mut self, operation: Operation) -> Result<Request, Errno> {
        let path = self.file()?;
        if let Form::AtFlags(index) = self.form {
            self.next = index + 1;
        }
        let name = self.memory.string(self.word(), XATTR_NAME_LIMIT);
        let default = match name.as_deref() {
            Ok(b"system.posix_acl_access") => false,
            Ok(b"system.posix_acl_default") => true,
            Ok(_) => return Ok(Request::Xattr { path }),
            Err(Errno::ENAMETOOLONG) => return Err(Errno::ERANGE),
            Err(&error) => return Err(error),
        };
        let (address, size) = match operation {
            Operation::SetXattr => (self.word(), self.word()),
            Operation::SetXattrArgs => {
                let args: [u8; 12] = self.memory.array(self.word())?;
                (little_endian(&args[..8]), little_endian(&args[8..]))
            }
            _ => (0, 0),
        };
        if size > XATTR_SIZE_LIMIT as u64 {
            return Err(Errno::E2BIG);
        }
        let mut list = vec![0; size as usize];
        self.memory.read(address, &mut list)?;
        let (grants, extended) = summarize_acl(&list);
        Ok(Request::Acl { path, default, grants, extended })
    }

    fn bind(&self, address: u64, length: u64) -> Result<Option<Request>, Errno> {
        let mut buffer = [0; size_of::<libc::sockaddr_un>()];
        let Some(bytes) = buffer.get_mut(..length as u32 as usize) else { return Ok(None) };
        self.memory.read(address, bytes)?;
        let (family, path) = buffer.split_at(size_of::<libc::sa_family_t>());
        let path: Vec<u8> = path.iter().copied().take_while(|&byte| byte != 0).collect();
        if little_endian(family) != libc::AF_UNIX as u64 || path.is_empty() {
            return Ok(None);
        }
        let path = PathArg::new(Base::Cwd, path, Last::Entry(libc::EADDRINUSE));
        Ok(Some(Request::Mknod { path, mode: libc::S_IFSOCK | 0o777 }))
    }

    fn connect(&self, descriptor: u64, address: u64, length: u64) -> Result<Option<Request>, Errno> {
        let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
        let Some(bytes) = buffer.get_mut(..length as u32 as usize) else { return Ok(None) };
        self.memory.read(address, bytes)?;
        Ok(socket::connect_request(self.trap.thread, descriptor as i32, bytes))
    }

    fn socketcall(&self) -> Result<Option<Request>, Errno> {
        let argument = |index: u64| self.memory.integer(self.trap.args[1] + 4 * index, 4);
        match self.trap.args[0] {
            SOCKETCALL_BIND => self.bind(argument(1)?, argument(2)?),
            SOCKETCALL_CONNECT => self.connect(argument(0)?, argument(1)?, argument(2)?),
            SOCKETCALL_LISTEN => Ok(socket::listen_request(self.trap.thread, argument(0)? as i32)),
            _ => Ok(None),
        }
    }
}

/// The mode that an ACL in its xattr form amounts to (`None` if it is empty), and whether it names users or groups.
fn summarize_acl(list: &[u8]) -> (Option<u32>, bool) {
    const OWNER: u64 = 0x01;
    const NAMED_USER: u64 = 0x02;
    const GROUP: u64 = 0x04;
    const NAMED_GROUP: u64 = 0x08;
    const MASK: u64 = 0x10;
    const OTHER: u64 = 0x20;
    // After a 4-byte version, each entry is a 2-byte tag, 2 bytes of rights and a 4-byte id.
    let entries = || list.get(4..).unwrap_or_default().chunks_exact(8);
    let rights = |tag| entries().find(|entry| little_endian(&entry[..2]) == tag).map(|entry| u32::from(entry[2] & 7));
    let grants = rights(OWNER)
        .map(|owner| owner << 6 | rights(MASK).or(rights(GROUP)).unwrap_or(0) << 3 | rights(OTHER).unwrap_or(0));
    (grants, rights(NAMED_USER).or(rights(NAMED_GROUP)).is_some())
}
