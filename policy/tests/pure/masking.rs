use agent_trace_policy::mask_tokens;

use crate::world::argv;

/// Each line holds a secret as `«…»`.
const WITH_SECRETS: &str = r#"git clone https://me:«p@ss»@host/r.git
    git clone https://«0123456789abcdef01234567»@host/r.git
    psql postgres://u:«pw»@db:5432/app
    tool '--token=«two words»' --api-key «abc» --verbose
    env API_KEY=«abc» DB_PASSWORD=«x» PGPASSWORD=«y» tool
    curl -H 'Authorization: «Bearer abc»' -H 'X-Api-Key: «abc»' -u me:«pw» 'https://h/?access_token=«abc»&a=b'
    curl -d '{"password": "«two words»", "name": "n"}'
    mysql -u root -p«pw» app
    echo «ghp_0123456789abcdefghijABCDEFGHIJ» «sk-ant-api03-0123456789abcdef» «AKIAABCDEFGHIJKLMNOP»
    sh -c 'export GH_TOKEN="«a b»"; curl -u me:«pw» -H "Authorization: «token abc»" x && tool --password «pw» y'"#;

const WITHOUT: &str = r#"git commit -m 'fix token: expiry, and the key order'
    git clone ssh://git@host/r.git http://host:8080/a@b
    sort --key=2 -u a:b
    env npm_config_registry_mirror=x PWD=/a MONKEY=1 tool --no-password next --token-file f
    sh -c 'TOKEN=$OTHER tool; mkdir -p task-0123456789abcdefgh'"#;

#[test]
fn only_the_secret_is_replaced() {
    for line in WITH_SECRETS.lines().chain(WITHOUT.lines()) {
        let pieces = || line.split(['«', '»']).enumerate();
        let expected: String = pieces().map(|(at, piece)| if at % 2 == 1 { "***" } else { piece }).collect();
        assert_eq!(mask_tokens(&argv(&line.replace(['«', '»'], ""))), argv(&expected));
    }
}
