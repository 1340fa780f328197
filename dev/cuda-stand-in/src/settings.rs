//! The machine that is imitated, and its failures: `TENON_STAND_IN=NAME=VALUE,...`.

pub struct Settings {
    pub devices: i32,
    /// 90 is compute capability 9.0.
    pub capability: i32,
    /// The bytes of each device.
    pub memory: usize,
    /// 12040 is CUDA 12.4.
    pub version: i32,
    /// `fail=FUNCTION:N:CODE`: the Nth call of that function returns the code.
    pub failure: Option<(String, usize, i32)>,
    /// `log=calls` names each call on standard error.
    pub log_calls: bool,
    /// `log=traffic` counts what each launch does.
    pub log_traffic: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        let mut settings = Self {
            devices: 1,
            capability: 90,
            memory: 8 << 30,
            version: 12040,
            failure: None,
            log_calls: false,
            log_traffic: false,
        };
        for entry in std::env::var("TENON_STAND_IN")
            .unwrap_or_default()
            .split_terminator(',')
        {
            settings
                .set(entry)
                .unwrap_or_else(|| crate::api::broken(format_args!("'{entry}' is not a setting")));
        }
        settings
    }

    fn set(&mut self, entry: &str) -> Option<()> {
        match entry.split(['=', ':']).collect::<Vec<_>>()[..] {
            ["devices", value] => self.devices = value.parse().ok()?,
            ["capability", value] => self.capability = value.parse().ok()?,
            ["memory", value] => self.memory = value.parse().ok()?,
            ["version", value] => self.version = value.parse().ok()?,
            ["fail", name, nth, code] => {
                self.failure = Some((name.into(), nth.parse().ok()?, code.parse().ok()?))
            }
            ["log", "calls"] => self.log_calls = true,
            ["log", "traffic"] => self.log_traffic = true,
            _ => return None,
        }
        Some(())
    }

    /// The most shared memory that a block can ask for.
    pub fn shared_bytes(&self) -> i32 {
        1024 * match self.capability {
            70..=74 => 96,
            75 => 64,
            80 | 87 => 163,
            90 | 100 => 227,
            _ => 99,
        }
    }
}
