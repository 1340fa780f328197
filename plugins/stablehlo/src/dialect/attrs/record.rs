//! The text of a struct attribute: `name<field = value, ...>`.

/// The fields of a struct attribute that have not been taken yet.
pub(crate) struct Record<'t> {
    name: &'static str,
    fields: Vec<(&'t str, &'t str)>,
}

impl<'t> Record<'t> {
    /// Reads `name<...>`.
    pub fn parse(name: &'static str, text: &'t str) -> Result<Self, String> {
        Self::from_fields(name, body(name, text)?)
    }

    /// Reads `field = value, ...`.
    pub fn from_fields(name: &'static str, text: &'t str) -> Result<Self, String> {
        let mut fields = Vec::new();
        for item in split(text) {
            let (field, value) = item
                .split_once('=')
                .ok_or_else(|| format!("expected 'field = value' in {name}, found '{item}'"))?;
            if fields.iter().any(|&(seen, _)| seen == field.trim()) {
                return Err(format!("{name} has '{}' twice", field.trim()));
            }
            fields.push((field.trim(), value.trim()));
        }
        Ok(Self { name, fields })
    }

    pub fn take(&mut self, field: &str) -> Option<&'t str> {
        let position = self.fields.iter().position(|&(name, _)| name == field)?;
        Some(self.fields.remove(position).1)
    }

    pub fn needed(&mut self, field: &str) -> Result<&'t str, String> {
        self.take(field)
            .ok_or_else(|| format!("{} needs the field '{field}'", self.name))
    }

    /// A number or a boolean.
    pub fn value<T: std::str::FromStr>(&mut self, field: &str) -> Result<T, String> {
        let text = self.needed(field)?;
        text.parse()
            .map_err(|_| format!("'{field}' cannot be {text}"))
    }

    /// A dimension, 0 when it is left out.
    pub fn dim(&mut self, field: &str) -> Result<usize, String> {
        self.take(field).map_or(Ok(0), |text| dim(field, text))
    }

    /// A list of dimensions, empty when it is left out.
    pub fn dims(&mut self, field: &str) -> Result<Vec<usize>, String> {
        self.take(field).map_or(Ok(Vec::new()), |text| {
            list(text)?
                .into_iter()
                .map(|item| dim(field, item))
                .collect()
        })
    }

    /// Gives `value`, unless a field is left that nobody took.
    pub fn finish<T>(self, value: T) -> Result<T, String> {
        match self.fields.first() {
            Some((field, _)) => Err(format!("{} has no field '{field}'", self.name)),
            None => Ok(value),
        }
    }
}

/// What stands between the brackets of `name<...>`.
pub(crate) fn body<'t>(name: &str, text: &'t str) -> Result<&'t str, String> {
    let inner = text
        .trim()
        .strip_prefix(name)
        .and_then(|rest| rest.trim_start().strip_prefix('<')?.strip_suffix('>'));
    inner
        .map(str::trim)
        .ok_or_else(|| format!("expected {name}<...>, found '{text}'"))
}

/// The items of `[a, b]`.
pub(crate) fn list(text: &str) -> Result<Vec<&str>, String> {
    let inner = text
        .trim()
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    inner
        .map(split)
        .ok_or_else(|| format!("expected a list in square brackets, found '{text}'"))
}

/// Splits at the commas that no bracket encloses. A comma may follow the last item.
pub(crate) fn split(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let at_comma = |letter| {
        match letter {
            '[' | '<' | '(' | '{' => depth += 1,
            ']' | '>' | ')' | '}' => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0
    };
    let mut items: Vec<&str> = text.split(at_comma).map(str::trim).collect();
    items.pop_if(|last| last.is_empty());
    items
}

fn dim(field: &str, text: &str) -> Result<usize, String> {
    let fits = text
        .parse::<i64>()
        .ok()
        .and_then(|value| value.try_into().ok());
    fits.ok_or_else(|| {
        format!("'{field}' must hold dimensions, which are not negative, but has {text}")
    })
}
